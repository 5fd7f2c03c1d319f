"""From what the user types (codes, prefixes of codes, names) to rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from accumlint.config import catalogue
from accumlint.config.catalogue import Rule
from accumlint.text.errors import ConfigError

EVERY_RULE = "ALL"


class UnknownRuleError(ConfigError):
    """A word selects no rule."""


@dataclass(frozen=True)
class Selection:
    """One layer of choices, such as a file's or the command line's, as prefixes of codes."""

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


def select_codes(rules: Sequence[Rule], *layers: Selection) -> frozenset[str]:
    """As in Ruff: a later layer wins, then the more specific selector, then `ignore`."""
    codes = {rule.code for rule in rules if rule.default}
    for layer in layers:
        if layer.select is not None:
            codes = set()
        steps = [(prefix, False) for prefix in (*(layer.select or ()), *layer.extend_select)]
        steps += [(prefix, True) for prefix in layer.ignore]
        for prefix, ignored in sorted(steps, key=lambda step: (len(step[0]), step[1])):
            matching = {rule.code for rule in rules if rule.code.startswith(prefix)}
            codes = codes - matching if ignored else codes | matching
    return frozenset(codes)


def prefixes(words: Iterable[str]) -> tuple[str, ...]:
    """The prefix of codes that each word stands for. Raises `UnknownRuleError`."""
    return tuple(map(_prefix, words))


def find_rule(word: str, rules: Sequence[Rule]) -> Rule:
    for rule in rules:
        if word.upper() == rule.code or word.lower() == rule.name:
            return rule
    raise _unknown(word, rules)


def _prefix(word: str) -> str:
    if word.upper() == EVERY_RULE:
        return ""
    # Looking for rule packs is slow, so it waits for a word that the built-in rules do not know.
    for listed in (catalogue.built_in_rules, catalogue.rules):
        for rule in listed():
            if word and rule.code.startswith(word.upper()):
                return word.upper()
            if word.lower() == rule.name:
                return rule.code
    raise _unknown(word, catalogue.rules())


def _unknown(word: str, rules: Sequence[Rule]) -> UnknownRuleError:
    from difflib import SequenceMatcher

    def likeness(spelling: str) -> tuple[float, list[bool]]:
        typed, valid = word.lower(), spelling.lower()
        # Codes differ in so few characters that ties are common; the leading digits break them.
        agreement = [a == b for a, b in zip(typed, valid, strict=False)]
        return SequenceMatcher(a=typed, b=valid).ratio(), agreement

    rule = max(rules, key=lambda rule: max(likeness(rule.code), likeness(rule.name)))
    return UnknownRuleError(f"unknown rule {word!r}; the nearest is {rule.code} ({rule.name})")
