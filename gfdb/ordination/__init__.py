"""Low-dimensional maps of matrices and distances."""
