"""Expression matrices: statistics, normalisation and feature selection."""
