"""Kernels that cluster points and graphs."""
