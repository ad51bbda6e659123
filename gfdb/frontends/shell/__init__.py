"""The `gfdb` command."""
