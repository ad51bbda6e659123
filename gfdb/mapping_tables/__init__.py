"""Tables from mappings: statistics, depth, pileups, variants and gene counts."""
