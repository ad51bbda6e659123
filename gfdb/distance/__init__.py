"""Distances between sequences, and between the rows of a matrix."""
