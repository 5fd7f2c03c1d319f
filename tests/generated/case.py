"""One generated loop, and what PyTorch and the linter make of it. Each part is made on demand."""

from dataclasses import dataclass
from functools import cached_property

from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import own_statement
from accumlint.checker.linter import fix_source, inspect_source
from accumlint.config.catalogue import rules
from accumlint.config.context import Context
from accumlint.runtime.comparison import compare
from accumlint.runtime.reference import train_reference
from accumlint.text.findings import Report, Severity
from accumlint.text.source import Source

from .loops import source_of
from .quantities import recipe_of
from .training import CPU, run

CONTEXT = Context(frozenset(rule.code for rule in rules() if rule.default))
# These say that memory is wasted, and nothing about what is trained.
_MEMORY_CODES = ("ACC601", "ACC602")


@dataclass(frozen=True)
class Reading:
    """`findings` has each one's code, severity, and the number of its statement."""

    findings: list
    analysis: Analysis


class Case:
    def __init__(self, design, text=None, reference=None):
        self.design, self.text = design, text or source_of(design)
        self._reference = reference or train_reference(recipe_of(design), CPU)

    def rewritten(self, text):
        return Case(self.design, text, self._reference)

    @cached_property
    def differences(self):
        """How its training differs from the large-batch reference."""
        return compare(run(self.text), self._reference).differences

    @cached_property
    def reading(self):
        """Stops short of a report, which would prove each fix once more than is needed here."""
        reading = inspect_source(Source(self.text), CONTEXT, _read)
        assert not isinstance(reading, Report), reading.findings[0].message
        return reading

    @property
    def alarms(self):
        """The codes of its errors and warnings about training."""
        serious = {code for code, severity, _ in self.reading.findings if severity > Severity.NOTE}
        return sorted(serious.difference(_MEMORY_CODES))

    @property
    def is_flagged(self):
        """A wrong scale is only seen once each micro-batch has a backward, as ACC601 asks."""
        return bool(self.alarms) or any(code == "ACC601" for code, _, _ in self.reading.findings)

    @cached_property
    def fixed(self):
        """The loop after `--fix --unsafe-fixes`. It is this very case if nothing changed."""
        if not self.reading.findings:
            return self
        text = fix_source(Source(self.text), CONTEXT, unsafe=True).source.text
        return self if text == self.text else self.rewritten(text)


def _read(analysis):
    statements = list(analysis.effects.statements)
    findings = [
        (code, fault.severity, statements.index(own_statement(analysis.effects, fault.event)))
        for (code, _), fault in analysis.faults.items()
    ]
    return Reading(sorted(findings), analysis)
