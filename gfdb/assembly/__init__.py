"""Graphs of reads and k-mers, contigs from them, and their assessment."""
