"""Edit distances, dynamic programming in vector lanes, and seeds."""
