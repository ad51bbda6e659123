"""Sorting items into clusters, and judging the clusters."""
