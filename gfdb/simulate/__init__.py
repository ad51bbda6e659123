"""Genomes, variants and reads with a known truth."""
