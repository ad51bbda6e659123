"""Read mapping, and tables from mappings."""
