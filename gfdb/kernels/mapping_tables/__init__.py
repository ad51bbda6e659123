"""Kernels for the tables that are made from mappings."""
