"""`python -m gfdb`."""

from gfdb.frontends.shell.main import run

run()
