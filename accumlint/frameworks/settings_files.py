"""Settings that a script reads from a JSON or YAML file.

A file is there to be edited, and the command line may override it. So its numbers are only the
defaults of settings, and its strings and booleans stay unknown: both arms of `if cfg["amp"]:` are
replayed. Only a library's own config, such as DeepSpeed's, is taken at its word.
"""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from accumlint.frameworks import paths
from accumlint.program.settings_files import SettingsError, Syntax
from accumlint.symbolic import reach
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Constant, DictValue, Invocation, Number, Symbol, Value
from accumlint.timeline.quantity import Origin, Quantity

_OMEGACONF = "omegaconf.OmegaConf.load"
_LOADERS: dict[str, Syntax] = {
    **dict.fromkeys(("json.load", "json.loads"), "JSON"),
    **dict.fromkeys(("yaml.safe_load", "yaml.load", "yaml.full_load", _OMEGACONF), "YAML"),
}
_CHANGES = {"update", "pop", "clear", "setdefault", "merge_with", "merge_with_dotlist"}


class _FileMapping(Symbol):
    """A mapping from a file. `problem` says why its content is not known, or no longer."""

    def __init__(self, like: Symbol, file: str) -> None:
        super().__init__(like.key, name=like.name, born=like.born, parent=like.parent)
        self.file, self.problem = file, ""
        self.origins: dict[str, str] = {}  # the keys of the file's own numbers, by name
        # What the file says, by the stand-in that the script is given for it.
        self.stated: dict[Value, Value] = {}


class _Written(set[str]):
    """The names of the files that the script has written, whose content on disk is stale."""


def interpret(run: Run, call: Invocation) -> Value | None:
    if syntax := _LOADERS.get(call.path):
        source, has_fields = next(iter(call.inputs), None), call.path == _OMEGACONF
        path = paths.file_behind(run, source) or (has_fields and paths.path_of(run, source))
        return _load(run, path, syntax, has_fields=has_fields) if path else None
    if written := paths.written_by(run, call):
        run.state(_Written).add(PurePosixPath(written).name)
    for value in (call.receiver, *call.inputs):
        if isinstance(value, _FileMapping) and _may_change(run, call, value):
            _forget(value, f"is changed by `{call.name}`")
    return None


def library_config(run: Run, value: Value | None) -> tuple[DictValue | None, str]:
    """The dict that a library makes of a dict or a JSON file's path, or why its file is unread."""
    if path := paths.path_of(run, value):
        value = _load(run, path, "JSON")
    if not isinstance(value, _FileMapping):
        return value if isinstance(value, DictValue) else None, ""
    if value.problem:
        return None, f"`{value.file}` {value.problem}"
    if any(name.startswith("[") for name in value.attributes):  # `config[key] = ...`
        return None, f"`{value.file}` is changed under a key that is not in sight"
    return _as_dict(value), ""


def _load(run: Run, path: str, syntax: Syntax, *, has_fields: bool = False) -> _FileMapping:
    name = PurePosixPath(path).name
    shown = name if PurePosixPath(path).is_absolute() else path
    try:
        if name in run.state(_Written):
            raise SettingsError("is written by the script")
        file = run.effects.project.settings_files.load(path, syntax)
    except SettingsError as error:
        return _forget(_FileMapping(run.unknown(shown), shown), str(error))
    return _fill(_FileMapping(run.unknown(file.name), shown), file.content, has_fields=has_fields)


def _fill(settings: _FileMapping, content: dict[Any, Any], *, has_fields: bool) -> _FileMapping:
    for name, stated in content.items():
        if not isinstance(name, str):
            continue
        # The keys that an unread mapping would give, from which a fix learns how to spell them.
        value: Symbol | Number
        value = settings.part(f".{name}" if has_fields else f"[{name}]", name=name)
        if isinstance(stated, dict):
            value = _fill(_FileMapping(value, settings.file), stated, has_fields=has_fields)
        elif isinstance(stated, str | bool | None):
            settings.stated[value] = Constant(stated)
        elif stated == 0:  # like a named 0, it is no default
            settings.stated[value] = Number.literal(0)
        elif isinstance(stated, int | float) and abs(stated) < 1e18:
            settings.origins[name] = value.key
            value = Number(None, Quantity.of(Origin(value.key, stated)), since=value.born)
        settings.attributes[name] = value
    return settings


def _as_dict(settings: _FileMapping) -> DictValue:
    entries: dict[str, tuple[Value, Value]] = {}
    for name, value in settings.attributes.items():
        if isinstance(value, _FileMapping) and not value.problem:
            value = _as_dict(value)
        elif isinstance(value, Symbol) and value in settings.stated:
            value = settings.stated[value]
        elif type(value) is Symbol and value.parent is settings:
            continue  # the script asked for a key that the file lacks
        entries[repr(name)] = Constant(name), value
    return DictValue(entries)


def _may_change(run: Run, call: Invocation, settings: _FileMapping) -> bool:
    if settings is call.receiver:
        return call.name in _CHANGES
    return run.is_discarded and not (reach.is_library(call.callee) or reach.sounds_harmless(call))


def _forget(settings: _FileMapping, problem: str) -> _FileMapping:
    """The numbers keep their origins, and so still match those read before, but lose defaults."""
    if settings.problem:
        return settings
    settings.problem = problem
    for name, value in settings.attributes.items():
        if isinstance(value, _FileMapping):
            _forget(value, problem)
        elif isinstance(value, Number) and value.key == settings.origins.get(name):
            settings.attributes[name] = replace(value, quantity=Quantity.of(Origin(value.key)))
    return settings
