"""Kernels that join, score and rearrange trees."""
