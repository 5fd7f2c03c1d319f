"""From what the user types (codes, prefixes of codes, names) to rules."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from accumlint.catalogue import Rule

EVERY_RULE = "ALL"


class UnknownRuleError(ValueError):
    def __init__(self, word: str, rules: Sequence[Rule]) -> None:
        super().__init__(f"unknown rule {word!r}; the nearest is {_nearest(word, rules)}")


def select_codes(
    rules: Sequence[Rule],
    *,
    select: Sequence[str] = (),
    extend_select: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> frozenset[str]:
    """As in Ruff, the more specific selector wins, and `ignore` wins a tie."""
    codes = set() if select else {rule.code for rule in rules if rule.default}
    steps = [(_prefix(word, rules), False) for word in (*select, *extend_select)]
    steps += [(_prefix(word, rules), True) for word in ignore]
    for prefix, ignored in sorted(steps, key=lambda step: (len(step[0]), step[1])):
        matching = {rule.code for rule in rules if rule.code.startswith(prefix)}
        codes = codes - matching if ignored else codes | matching
    return frozenset(codes)


def find_rule(word: str, rules: Sequence[Rule]) -> Rule:
    for rule in rules:
        if word.upper() == rule.code or word.lower() == rule.name:
            return rule
    raise UnknownRuleError(word, rules)


def _prefix(word: str, rules: Sequence[Rule]) -> str:
    if word.upper() == EVERY_RULE:
        return ""
    if any(rule.code.startswith(word.upper()) for rule in rules):
        return word.upper()
    return find_rule(word, rules).code


def _nearest(word: str, rules: Sequence[Rule]) -> str:
    def likeness(spelling: str) -> tuple[float, list[bool]]:
        typed, valid = word.lower(), spelling.lower()
        # Codes differ in so few characters that ties are common; the leading digits break them.
        agreement = [a == b for a, b in zip(typed, valid, strict=False)]
        return SequenceMatcher(a=typed, b=valid).ratio(), agreement

    rule = max(rules, key=lambda rule: max(likeness(rule.code), likeness(rule.name)))
    return f"{rule.code} ({rule.name})"
