"""Co-expression networks and their modules (WGCNA)."""
