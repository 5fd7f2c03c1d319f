"""The counts that end a survey."""

from collections import Counter

from .case import SAFE, UNSAFE
from .exemptions import EXEMPTIONS, KNOWN_CLASSES
from .survey import kind_of


def summary(draws, verdicts, groups):
    """Lines in which every number counts loops. `groups` has the properties that were checked."""
    codes = Counter(code for verdict in verdicts for code in verdict.codes)
    yield f"loops with a finding: {', '.join(f'{code} {codes[code]}' for code in sorted(codes))}"
    yield from _exempt(draws, verdicts)
    yield from _disagreeing(verdicts, groups)
    matches = Counter(verdict.matches for verdict in verdicts)
    mended = Counter(options for verdict in verdicts for options in verdict.mended_by)
    yield f"{matches[True]:,} match the reference and {matches[False]:,} do not, of which"
    for options in (SAFE, UNSAFE):
        yield f"{mended[options]:7,}  are fully fixed by `{options}`"


def _exempt(draws, verdicts):
    altered = Counter(name for draw in draws for name in draw.exemptions)
    yield "designs that an exemption altered:"
    for exemption in EXEMPTIONS:
        yield f"{altered[exemption.name]:7,}  {exemption.name}"
    excused = Counter(name for verdict in verdicts for name in verdict.known)
    yield "known classes, and how many of their loops disagree as expected:"
    for known in KNOWN_CLASSES:
        size = sum(bool(known.applies(draw.design)) for draw in draws)
        yield f"{size:7,}  {known.name}: {excused[known.name]:,}"


def _disagreeing(verdicts, groups):
    failed = [{found.kind for found in verdict.disagreements} for verdict in verdicts]
    for title, checks in groups.items():
        kinds = list(map(kind_of, checks))
        yield f"{title}: {sum(not found.isdisjoint(kinds) for found in failed):,}"
        for kind in kinds:
            yield f"{sum(kind in found for found in failed):7,}  {kind}"
    yield f"crashes: {sum('crash' in found for found in failed):,}"
