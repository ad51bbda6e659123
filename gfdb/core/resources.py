"""The SQL macros and schemas that ship beside the code."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def resource_folder(name: str) -> Path:
    """A wheel holds the folder under a private name; a checkout holds it at the top."""
    installed = PACKAGE / f"_{name}"
    return installed if installed.is_dir() else PACKAGE.parent / name
