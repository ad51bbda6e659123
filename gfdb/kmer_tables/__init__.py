"""Counting k-mers, and questions about k-mer tables."""
