"""Graphs as edges tables."""
