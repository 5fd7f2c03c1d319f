"""One generated loop, and what PyTorch and the linter make of it. Each part is made on demand."""

import re
from dataclasses import replace
from functools import cached_property

from accumlint.runtime.comparison import compare
from accumlint.text.findings import Severity

from . import linting
from .loops import files_of
from .modules import MAIN
from .quantities import large_batch, micro_batch, reference_of
from .training import run

# These say that memory is wasted, and nothing about what is trained.
_MEMORY_CODES = ("ACC601", "ACC602")
SAFE, UNSAFE = "--fix", "--fix --unsafe-fixes"


class Case:
    def __init__(self, design, files=None):
        self.design, self.files = design, files or files_of(design)

    def __str__(self):
        return "\n".join(f"# {name}\n{text}" for name, text in self.files.items())

    @property
    def text(self):
        return self.files[MAIN]

    def rewritten(self, text):
        """With another main file."""
        return Case(self.design, self.files | {MAIN: text})

    @cached_property
    def run(self):
        return run(self.files)

    @cached_property
    def differences(self):
        """How its training differs from the large-batch reference."""
        return compare(self.run.history, reference_of(self.design)).differences

    @cached_property
    def reading(self):
        return linting.read(self.files)

    @cached_property
    def fixing(self):
        return linting.fix(self.files, unsafe=True)

    @cached_property
    def findings(self):
        """Each one's code and severity. The fixer's report has them if it changed nothing."""
        return self._read_findings() if self.fixing.applied else self.fixing.remaining

    @property
    def alarms(self):
        """The codes of its errors and warnings about training."""
        return _alarms(self.findings)

    @property
    def is_flagged(self):
        """The first finding that the fixer took often settles this without a reading."""
        is_known = "findings" in vars(self)
        return (not is_known and _flag(self.fixing.applied[:1])) or _flag(self.findings)

    @cached_property
    def fixed(self):
        """The loop after each command, by its options. It is this very case if nothing changed."""
        fully = self._after(self.fixing)
        # The fixer takes the first fix that it may, so if all were safe, `--fix` takes the same.
        if self.fixing.is_safe:
            return {SAFE: fully, UNSAFE: fully}
        return {SAFE: self._after(linting.fix(self.files, unsafe=False)), UNSAFE: fully}

    @property
    def changed(self):
        """The distinct loops that fixing makes of this one, each after the options that do so."""
        versions = {}
        for options, version in self.fixed.items():
            if version is not self:
                versions.setdefault(version, options)
        return [(options, version) for version, options in versions.items()]

    @cached_property
    def with_length_one(self):
        """The same text with N set to 1 and whole batches, or None where N is not a setting."""
        design = self.design
        if design.guard == "none" or design.length_from == "literal":
            return None
        name = design.length_name
        setting = rf'(?i)(\b{name}(?: = |=|": )|def get_{name}\(\):\s+return ){design.window}\b'
        size = rf"(?<![\w.]){micro_batch(design)}(?![\w.])"
        files = {
            file: re.sub(size, str(large_batch(design)), re.sub(setting, r"\g<1>1", text))
            for file, text in self.files.items()
        }
        return Case(replace(design, length="1"), files)

    def _after(self, fixing):
        if fixing.files == self.files:
            return self
        case = Case(self.design, fixing.files)
        # Of two files, the second one's report is older than the first one's fix.
        case.findings = fixing.remaining if len(fixing.files) == 1 else case._read_findings()
        return case

    def _read_findings(self):
        return [(code, severity) for code, severity, *_ in self.reading.findings]


def _alarms(findings):
    serious = {code for code, severity in findings if severity > Severity.NOTE}
    return sorted(serious.difference(_MEMORY_CODES))


def _flag(findings):
    """A wrong scale is only seen once each micro-batch has a backward, as ACC601 asks."""
    return bool(_alarms(findings)) or any(code == "ACC601" for code, _ in findings)
