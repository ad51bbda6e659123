"""Kernels of the simulators."""
