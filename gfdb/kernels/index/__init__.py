"""Kernels for suffix arrays, FM-indexes and repeats."""
