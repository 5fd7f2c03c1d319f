"""Finding the file that `python -m` would run, without importing its packages."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def file_of(name: str) -> tuple[Path, str] | None:
    """The module's file and its full name, which for a package is that of its `__main__`."""
    folders: list[str] = [str(Path.cwd()), *sys.path]
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders) if part.isidentifier() else None
        if not spec:
            return None
        folders = list(spec.submodule_search_locations or ())
    if folders:
        return file_of(f"{name}.__main__")
    return (Path(str(spec.origin)), name) if spec and str(spec.origin).endswith(".py") else None
