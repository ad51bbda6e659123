"""numba code: arrays in, arrays out, nothing checked. Callers validate every index."""
