"""Kernels that build, simplify and walk assembly graphs."""
