"""The path that a value stands for, where the source spells it out."""

import posixpath
import re

from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Constant, Invocation, Symbol, Value

_JOINS = {"os.path.join", "pathlib.Path", "pathlib.PurePath"}
_SAME_PATH = {
    "builtins.str",
    "os.fspath",
    "os.path.abspath",
    "os.path.realpath",
    "os.path.normpath",
}
_OPENS = {"builtins.open", "io.open", "codecs.open"}
_FARTHEST = 40  # `path = path.parent` in a loop makes a chain of any length


class _Joined(Symbol):
    def __init__(self, path: str) -> None:
        super().__init__("?")
        self.spelled = path


def joined(run: Run, operator: str, left: Value, right: Value) -> Value | None:
    """`folder / "name"` or `folder + "/name"`, if both sides are in sight."""
    if operator not in ("/", "+") or not any(
        isinstance(v, Constant | _Joined) for v in (left, right)
    ):
        return None
    first, second = path_of(run, left), path_of(run, right)
    if first is None or second is None or len(first + second) > 4096:
        return None
    return _Joined(posixpath.join(first, second) if operator == "/" else first + second)


def path_of(run: Run, value: Value | None, depth: int = _FARTHEST) -> str | None:
    if isinstance(value, Constant) and isinstance(value.value, str):
        return re.sub(r"\\+", "/", value.value)  # as written for Windows
    if isinstance(value, _Joined):
        return value.spelled
    if not (isinstance(value, Symbol) and depth):
        return None
    if value.name == "__file__" and value is run.defined(None, "__file__"):  # the checked file's
        script = run.effects.project.settings_files.script
        return script.as_posix() if script else None
    if value.made_by:
        return _result(run, value.made_by, depth - 1)
    owner = value.parent
    if value.name == "parent":
        return _above(path_of(run, owner, depth - 1))
    if owner and owner.name == "parents" and (index := re.search(r"\[(\d)\]$", value.key)):
        return _above(path_of(run, owner.parent, depth - 1), int(index[1]) + 1)
    return None


def file_behind(run: Run, value: Value | None) -> str | None:
    """The path of an open file, or of the file that a text was read from."""
    maker = value.made_by if isinstance(value, Symbol) else None
    if maker and maker.name == "read":
        maker = maker.receiver.made_by if maker.receiver else None
    return accessed_by(run, maker) if maker else None


def accessed_by(run: Run, call: Invocation) -> str | None:
    """The path that a call opens, reads or writes."""
    if call.path in _OPENS:
        return path_of(run, call.argument(0, "file"))
    is_access = call.name in ("open", "read_text", "read_bytes", "write_text", "write_bytes")
    return path_of(run, call.receiver) if is_access else None


def written_by(run: Run, call: Invocation) -> str | None:
    if call.name == "open":
        mode = call.argument(1 if call.path else 0, "mode")
        writes = isinstance(mode, Constant) and re.search("[wax+]", str(mode.value))
        return accessed_by(run, call) if writes else None
    return accessed_by(run, call) if call.name.startswith("write_") else None


def _result(run: Run, call: Invocation, depth: int) -> str | None:
    given = [call.receiver, *call.arguments] if call.receiver else call.arguments
    parts = []
    for value in given:
        if (part := path_of(run, value, depth)) is None:
            return None
        parts.append(part)
    if not parts:
        return None
    if call.path in _JOINS or call.name == "joinpath":
        return posixpath.join(*parts)
    if call.path in _SAME_PATH or (
        call.receiver and call.name in ("resolve", "absolute", "as_posix")
    ):
        return parts[0]
    if call.path == "os.path.dirname" or call.name == "with_name":
        return posixpath.join(posixpath.dirname(parts[0]), *parts[1:])
    return None


def _above(path: str | None, levels: int = 1) -> str | None:
    return path and posixpath.normpath(posixpath.join(path, *[".."] * levels))
