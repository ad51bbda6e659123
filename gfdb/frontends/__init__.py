"""The three interfaces: Python, SQL and the shell."""
