"""Kernels over bases and qualities."""
