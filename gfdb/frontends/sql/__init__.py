"""SQL: calls to operations and scalars, and statements that act on a folder."""
