"""their statistics, paths and models:Kernels that walk graphs."""
