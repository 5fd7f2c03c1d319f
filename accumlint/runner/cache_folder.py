"""Where the cache lies, and its files.

A file opens with a digest of its own body and of a key, which holds all that the body depends on.
Whatever is stale, damaged or half written therefore fails the same one test, and counts as absent.
"""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from accumlint.config.toml import FILE_NAMES

_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}


class CacheFolder:
    def __init__(self) -> None:
        # A directory that the user chose may hold other things, so the markers go one level down.
        self._path = Path(
            os.environ.get("ACCUMLINT_CACHE_DIR") or _root() / ".accumlint_cache", "reports"
        )

    def read(self, name: str, key: bytes) -> Any:
        """None unless it was written under this key."""
        try:
            checksum, _, body = (self._path / name).read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(body) if checksum == _checksum(key, body) else None

    def write(self, name: str, key: bytes, value: object) -> None:
        body, draft = json.dumps(value).encode(), self._path / f"{name}.{os.getpid()}"
        with suppress(OSError):
            self._create()
            try:
                with draft.open("xb") as stream:
                    stream.write(_checksum(key, body) + b"\n" + body)
                draft.replace(self._path / name)
            finally:
                draft.unlink(missing_ok=True)

    def now(self) -> int | None:
        """Nanoseconds by the clock that dates the files, which on a network is the server's."""
        try:
            self._create()
            os.utime(self._path)
            return self._path.stat().st_mtime_ns
        except OSError:
            return None

    def _create(self) -> None:
        if not self._path.exists():
            self._path.mkdir(parents=True)
            for name, text in _MARKERS.items():
                (self._path / name).write_text(text, encoding="ascii")


def _root() -> Path:
    here = Path.cwd()
    marked = (
        folder
        for folder in (here, *here.parents)
        if any(os.path.exists(folder / name) for name in (".git", *FILE_NAMES))  # noqa: PTH110
    )
    return next(marked, here)


def _checksum(key: bytes, body: bytes) -> bytes:
    return sha256(sha256(key).digest() + body).hexdigest().encode()
