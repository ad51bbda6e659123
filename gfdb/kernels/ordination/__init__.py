"""Kernels that find neighbours and lay out points."""
