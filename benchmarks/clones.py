"""A folder of git clones named OWNER+NAME, and the code of their commits."""

import os
import re
import subprocess
import threading
from collections import defaultdict
from pathlib import Path, PurePosixPath

# An `ls-tree -z` entry for a regular file, so neither a link nor a submodule.
_CODE_FILE = re.compile(
    rb"100\d{3} blob (\w+)\t(.+\.(?:py|ipynb|json|ya?ml)|(?:.+/)?pyproject\.toml)", re.DOTALL
)


class CloneError(Exception):
    pass


class Clones:
    """Without a `remote` to fetch from, the folder is only read."""

    def __init__(self, folder: Path, remote: str | None) -> None:
        self._folder, self._remote = folder, remote
        # Two fetches into one shallow clone would fight over its lock file.
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def export(self, repo: str, commit: str, target: Path) -> None:
        """Write a commit's Python files, notebooks and settings files under `target`.

        `git archive` would obey `export-ignore`, and fail on a clone without its large files.
        """
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo) or not re.fullmatch(r"[0-9a-f]{40}", commit):
            raise CloneError("a label needs OWNER/NAME and a full commit id")
        clone = self._holding(repo, commit)
        entries = _git(clone, "ls-tree", "-r", "-z", commit).split(b"\0")
        files = [match.groups() for entry in entries if (match := _CODE_FILE.fullmatch(entry))]
        contents = _git(clone, "cat-file", "--batch", stdin=b"\n".join(blob for blob, _ in files))
        # accumlint looks for imports and settings files up to the folder that has a repository.
        (target / ".git").mkdir(parents=True, exist_ok=True)
        offset = 0
        for _, name in files:
            start = contents.index(b"\n", offset) + 1
            size = contents[offset:start].split()[-1]
            if size == b"missing":
                offset = start
                continue
            offset = start + int(size) + 1
            path = PurePosixPath(os.fsdecode(name))
            if not path.is_absolute() and ".." not in path.parts:
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                (target / path).write_bytes(contents[start : offset - 1])

    def _holding(self, repo: str, commit: str) -> Path:
        """The git directory that has the commit."""
        home = self._folder / repo.replace("/", "+")
        # Fetches go to a clone of their own, so that one which the user gave is never changed.
        fetched = self._folder / ".fetched" / home.name
        for clone in (home / ".git", home, home / "repo" / ".git", home / "repo", fetched):
            if _has_commit(clone, commit):
                return clone
        if self._remote is None:
            raise CloneError(f"{home} lacks this commit (see --fetch)")
        with self._fetching[repo]:
            fetched.mkdir(parents=True, exist_ok=True)
            _git(fetched, "init", "--bare")
            url = f"{self._remote.rstrip('/')}/{repo}"
            _git(fetched, "fetch", "--depth=1", "--", url, f"{commit}:refs/labelled/{commit}")
        return fetched


def _has_commit(clone: Path, commit: str) -> bool:
    try:
        return _git(clone, "cat-file", "-t", commit) == b"commit\n"
    except CloneError:
        return False


def _git(clone: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # Neither ask for a password for a repository that is gone, nor fetch behind the user's back.
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", f"--git-dir={clone}", *arguments]
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise CloneError(f"git {arguments[0]} failed: {cause}")
    return done.stdout
