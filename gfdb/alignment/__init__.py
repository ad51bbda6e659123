"""Distances between sequences, alignment and database search."""
