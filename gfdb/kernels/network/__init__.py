"""Kernels that walk graphs: their statistics, paths and models."""
