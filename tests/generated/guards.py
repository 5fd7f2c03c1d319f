"""The ways to spell "this micro-batch closes a window"."""

from dataclasses import dataclass, field, replace

from .quantities import micro_batch


@dataclass(frozen=True)
class Guard:
    """`opens` is true on a window's first micro-batch, before the counter is raised."""

    closes: str
    waits: str
    opens: str
    start: list = field(default_factory=list)
    before_test: list = field(default_factory=list)
    reset: list = field(default_factory=list)
    after_test: list = field(default_factory=list)


def positions(design):
    """The micro-batch's number in the loop, from zero and from one."""
    if design.driver in ("while", "while_true"):
        return "$iteration - 1", "$iteration"
    return ("i - 1", "i") if design.driver.endswith("from_one") else ("i", "i + 1")


def guard_of(design, n):
    guard = _spelled(design, n)
    if design.tail.endswith("or_last"):
        count = positions(design)[1]
        guard = replace(
            guard,
            closes=f"{guard.closes} or {count} == len($loader)",
            waits=f"({guard.waits}) and {count} < len($loader)",
        )
    match design.guard_slip:
        case "inverted":
            return replace(guard, closes=guard.waits, waits=guard.closes)
        case "never_raised":
            return replace(guard, before_test=[], after_test=[])
        case "never_reset":
            return replace(guard, reset=[])
    return guard


def grouped(expression):
    return f"({expression})" if " " in expression else expression


def _spelled(design, n):
    index, count = positions(design)
    at_zero, raised = ["$count = 0"], ["$count += 1"]
    match design.guard:
        case "remainder":
            return _remainder(design, index, count, n)
        case "run_position":
            earlier = "epoch * len($loader) + "
            return _remainder(design, earlier + index, earlier + count, n)
        case "not_remainder":
            remainder = f"{grouped(index if design.guard_slip == 'early' else count)} % {n}"
            return Guard(f"not {remainder}", remainder, f"not {grouped(index)} % {n}")
        case "last_remainder":
            return _equal(f"{grouped(index)} % {n}", f"{n} - 1", f"{grouped(index)} % {n} == 0")
        case "count_first":
            guard = _remainder(design, "$count", "$count", n)
            return replace(guard, start=at_zero, before_test=raised)
        case "count_last":
            guard = _remainder(design, "$count", "$count + 1", n)
            return replace(guard, start=at_zero, after_test=raised)
        case "reset_equal":
            return _equal("$count", n, "$count == 0", at_zero, raised, at_zero)
        case "reset_at_least":
            return _at_least("$count", n, "not $count", at_zero, raised, at_zero)
        case "countdown":
            full = [f"$left = {n}"]
            return _equal("$left", "0", f"$left == {n}", full, ["$left -= 1"], full)
        case "wrap":
            return _equal("$count", "0", "$count == 0", at_zero, [f"$count = ($count + 1) % {n}"])
        case "distance":
            start, reset = [*at_zero, "$last_update = 0"], ["$last_update = $count"]
            distance = "$count - $last_update"
            return _at_least(distance, n, "$count == $last_update", start, raised, reset)
        case "list":
            empty, grown = ["$pending = []"], ["$pending.append(loss.item())"]
            return _equal("len($pending)", n, "not $pending", empty, grown, empty)
        case "samples":
            none, budget = ["$seen = 0"], f"{n} * {micro_batch(design)}"
            return _at_least("$seen", budget, "$seen == 0", none, ["$seen += len(x)"], none)
        case "paced_by_closure" | "paced_by_attribute":
            return _remainder(design, index, count, n)  # of which only `opens` is written
    raise ValueError(design.guard)


def _remainder(design, index, count, n):
    opens = f"{grouped(index)} % {n} == 0"
    match design.guard_slip:
        case "early":
            return _equal(f"{grouped(index)} % {n}", "0", opens)
        case "late":
            return Guard(f"{index} > 0 and {opens}", f"{index} == 0 or not {opens}", opens)
        case "no_parentheses":
            return _equal(f"{count} % {n}", "0", opens)
        case "bare":
            return Guard(f"{grouped(count)} % {n}", f"not {grouped(count)} % {n}", opens)
    return _equal(f"{grouped(count)} % {n}", "0", opens)


def _equal(left, right, *rest):
    return Guard(f"{left} == {right}", f"{left} != {right}", *rest)


def _at_least(left, right, *rest):
    return Guard(f"{left} >= {right}", f"{left} < {right}", *rest)
