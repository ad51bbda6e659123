"""Kernels that map reads and count what is mapped."""
