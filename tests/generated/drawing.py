"""From random bytes to a design that can be written down."""

from dataclasses import dataclass, fields, replace
from random import Random

from .corrections import corrections
from .design import Design
from .exemptions import EXEMPTIONS
from .loops import files_of

_SLIPS = [(f.name, slip) for f in fields(Design) for slip in f.metadata["slips"]]
_SLIP_COUNTS = (0, 0, 1, 1, 1, 2, 2, 3)
_BYTES = len(fields(Design)) + 1 + max(_SLIP_COUNTS)


@dataclass(frozen=True)
class Draw:
    """`exemptions` names those that altered the design."""

    design: Design
    exemptions: tuple


def distinct_draws(count, seed):
    """The first `count` designs of a seed, each with another source."""
    random, drawn = Random(seed), {}
    while len(drawn) < count:
        draw = _exempted(_decoded(random.randbytes(_BYTES)))
        drawn.setdefault(tuple(files_of(draw.design).values()), draw)
    return list(drawn.values())


def settled(design):
    """The nearest design that can be written down and is not exempt."""
    return _exempted(design).design


def _decoded(data):
    numbers = iter(data)

    def pick(values):
        return values[next(numbers) % len(values)]

    choices = {f.name: pick(f.metadata["usual"]) for f in fields(Design)}
    choices.update(pick(_SLIPS) for _ in range(pick(_SLIP_COUNTS)))
    return Design(**choices)


def _exempted(design):
    design, applied = _corrected(design), []
    for exemption in EXEMPTIONS:
        if exemption.applies(design):
            design = _corrected(replace(design, **exemption.changes))
            applied.append(exemption.name)
    return Draw(design, tuple(applied))


def _corrected(design):
    def alters(changes):
        return any(getattr(design, name) != value for name, value in changes.items())

    while changes := next(filter(alters, corrections(design)), None):
        design = replace(design, **changes)
    return design
