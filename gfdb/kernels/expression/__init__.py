"""Kernels over sparse expression matrices."""
