"""Suffix arrays, FM-indexes and k-mer indexes as tables, and the matches that they find."""
