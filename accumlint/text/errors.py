"""The one error that callers are meant to catch."""


class ConfigError(Exception):
    """An option, a configuration file or a rule pack is wrong. The message says which, and why."""
