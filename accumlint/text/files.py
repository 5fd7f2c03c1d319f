"""Replacing a user's file so that it holds either the old content or the new, never less."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def replace_content(path: Path, *, old: bytes, new: bytes) -> None:
    """Write `new` in place of `old`. On `OSError` the file is as it was."""
    target = Path(os.path.realpath(path))
    status = target.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    # A rename asks only for the directory's permission, and `os.access` lets root do anything.
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise OSError("it is read-only")

    descriptor, name = tempfile.mkstemp(prefix=".accumlint-", suffix=".tmp", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(new)
            stream.flush()
            os.fsync(descriptor)
        _copy_owner(status, draft)
        shutil.copystat(target, draft)
        # `copystat` also brought the old time, which would hide the change from editors and git.
        os.utime(draft)
        if target.read_bytes() != old:
            raise OSError("it changed while it was being checked")
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def create(path: Path, data: bytes) -> None:
    """Write a file that does not exist yet. On `OSError` there is still none."""
    stream = path.open("xb")
    try:
        with stream:
            stream.write(data)
    except BaseException:
        path.unlink()
        raise


def _copy_owner(status: os.stat_result, path: Path) -> None:
    if not hasattr(os, "chown"):
        return
    # Only root can give a file away, but any member of the group can keep the group.
    for user, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, user, group)
