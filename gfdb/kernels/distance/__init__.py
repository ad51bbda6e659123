"""Kernels that sketch sequences and compare items."""
