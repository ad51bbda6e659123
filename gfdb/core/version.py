"""The versions of gfdb and of its stored tables."""

__version__ = "0.1.0"
FORMAT_VERSION = 1
