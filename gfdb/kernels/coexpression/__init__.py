"""Kernels over correlation matrices."""
