"""One digest of all the code that a cached fact or report came from."""

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from accumlint.config import catalogue


def code_files() -> list[Path]:
    """The source of accumlint and of every rule."""
    package = Path(__file__).parents[1]
    folders = {package, *(rule.file.parent for rule in catalogue.rules())}
    files = [
        Path(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
        if name.endswith(".py")
    ]
    return sorted(files, key=str)


@cache
def code_digest() -> bytes:
    """It covers the source files, because the version number does not change with each edit."""
    digest = sha256(f"{sys.version} {version('libcst')}".encode())
    for file in code_files():
        with suppress(OSError):
            digest.update(os.fsencode(file.name) + sha256(file.read_bytes()).digest())
    return digest.digest()
