"""The choices that make up a generated loop.

Nothing here says whether a loop is correct. Slips are set apart only so that a loop gets few of
them: some are harmless, some cancel, and PyTorch decides.
"""

from dataclasses import dataclass, field, fields, replace

from hypothesis import strategies as st


def choice(usual, slips=""):
    """The first value is the simplest, towards which loops shrink. Repeats add weight."""
    return field(
        default=usual.split()[0], metadata={"usual": usual.split(), "slips": slips.split()}
    )


EPOCH_DRIVERS = "enumerate enumerate_from_one zip_range index_range plain"
BUDGET_DRIVERS = "range range_from_one while while_true"
FETCHING_WINDOWS = "inner_range inner_while inner_islice inner_list"
SPLITTING_WINDOWS = "chunk split strided slices"
INDEX_GUARDS = "remainder last_remainder not_remainder run_position"
COUNTER_GUARDS = "count_first count_last reset_equal reset_at_least countdown wrap distance list"


@dataclass(frozen=True)
class Design:
    home: str = choice("function function class class script")
    helpers: str = choice("functions closures")
    loss_helper: str = choice("no no yes")
    update_helper: str = choice("no no yes")
    batch_helper: str = choice("no no yes")
    epoch_helper: str = choice("no no yes")

    driver: str = choice(
        f"{EPOCH_DRIVERS} enumerate enumerate enumerate {BUDGET_DRIVERS} {FETCHING_WINDOWS} "
        f"inner_range {SPLITTING_WINDOWS}"
    )
    fetch: str = choice("restart generator default", "new_iterator first_of_loop itertools_cycle")
    shuffle: str = choice("no yes")
    length: str = choice("3 4 2 3 4 8")
    length_from: str = choice("variable constant attribute entry quotient call literal")
    length_name: str = choice("accum_steps update_freq iter_size subdivisions k")

    guard: str = choice(f"{INDEX_GUARDS} remainder remainder {COUNTER_GUARDS} samples none")
    guard_style: str = choice("if if flag waiting_flag continue else handed predicate")
    guard_slip: str = choice(
        "no", "early late no_parentheses bare inverted never_raised never_reset holds_backward"
    )
    tail: str = choice("no no no or_last flush short_or_last short_flush")

    loss: str = choice("functional criterion two_terms")
    scaling: str = choice(
        "assign in_place at_backward inline reciprocal method copy if_above_one gradients "
        "sum_of_samples share_of_samples",
        "none none twice after_backward unused_copy multiplied other_literal",
    )
    backward: str = choice("method method method function", "once")
    optimizer: str = choice("sgd momentum adam adamw two")
    step_at: str = choice("step", "after_backward end")
    clear: str = choice("optimizer optimizer keep_tensors model by_hand", "first_only uncalled")
    clear_at: str = choice(
        "after_step after_step window_start setup+after_step epoch_start+after_step",
        "top before_backward after_backward before_step end epoch_start setup nowhere "
        "top+after_step before_step+after_step",
    )
    clip: str = choice("norm value if_set kept_norm")
    clip_at: str = choice(
        "nowhere before_step",
        "after_backward end after_step before_backward after_backward+before_step",
    )
    scaler: str = choice("no no no always enabled if_set")
    scaler_slip: str = choice("no", "no_unscale late_unscale early_unscale early_update")
    schedule: str = choice("cosine linear lambda exponential")
    schedule_in: str = choice("updates", "micro_batches micro_batches")
    schedule_at: str = choice(
        "nowhere nowhere after_step after_step epoch_end",
        "end end after_backward before_step epoch_start",
    )
    average: str = choice("torch by_hand")
    average_at: str = choice("nowhere nowhere nowhere after_step", "end after_backward")

    logging: str = choice("no total periodic per_update", "live_total live_list")
    protection: str = choice("no no no skip_nan out_of_memory autocast")
    validation: str = choice("no no no yes")

    def __repr__(self):
        return f"Design({', '.join(f'{k}={v!r}' for k, v in self.departures.items())})"

    @property
    def departures(self):
        """The choices that are not the simplest."""
        chosen = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        return {name: value for name, value, simplest in chosen if value != simplest}

    def without(self, *names):
        return Design(**{k: v for k, v in self.departures.items() if k not in names})

    @property
    def has_inner_loop(self):
        return self.driver in f"{FETCHING_WINDOWS} {SPLITTING_WINDOWS}".split()

    @property
    def splits_batches(self):
        return self.driver in SPLITTING_WINDOWS.split()

    @property
    def has_epochs(self):
        return self.driver in EPOCH_DRIVERS.split() or self.splits_batches

    @property
    def has_short_tail(self):
        return self.tail.startswith("short")

    @property
    def paces_by_micro_batch(self):
        """Whether the schedule is both sized and stepped in micro-batches."""
        return self.schedule_in == "micro_batches" and self.schedule_at in ("after_backward", "end")

    @property
    def window(self):
        return 1 if self.guard == "none" else int(self.length)


_SLIPS = [(f.name, slip) for f in fields(Design) for slip in f.metadata["slips"]]
_SLIP_COUNTS = (0, 0, 1, 1, 1, 2, 2, 3)


def designs():
    """One byte for each choice. With a strategy for each, Hypothesis draws runs of near copies."""
    size = len(fields(Design)) + 1 + max(_SLIP_COUNTS)
    return st.binary(min_size=size, max_size=size).map(_decoded)


def _decoded(data):
    numbers = iter(data)

    def pick(values):
        return values[next(numbers) % len(values)]

    choices = {f.name: pick(f.metadata["usual"]) for f in fields(Design)}
    choices.update(pick(_SLIPS) for _ in range(pick(_SLIP_COUNTS)))
    return settled(Design(**choices))


def settled(design):
    """The nearest design that can be written down and that no rule exempts."""
    while changes := next(
        (c for c in _corrections(design) if replace(design, **c) != design), None
    ):
        design = replace(design, **changes)
    return design


def _corrections(d):
    yield from _window_corrections(d)
    yield from _placement_corrections(d)
    yield from _exemptions(d)


def _simplest(*names):
    return {name: getattr(Design, name) for name in names}


def _window_corrections(d):
    if d.home == "class":
        yield _simplest("helpers")
    if d.has_inner_loop:
        yield _simplest("guard", "guard_style", "guard_slip", "tail")
    if d.has_epochs or d.driver == "while_true":
        yield _simplest("fetch")
    if d.driver == "inner_islice" and d.fetch != "itertools_cycle":
        yield {"fetch": "generator"}
    if d.driver == "inner_list" and d.fetch in ("restart", "default", "first_of_loop"):
        yield {"fetch": "generator"}
    if not d.has_epochs:
        yield _simplest("epoch_helper", "tail", "validation")
    if d.guard == "none":
        yield _simplest("guard_style", "guard_slip", "tail", "step_at", "backward", "schedule_in")
        yield _simplest("length", "length_from", "length_name") | {"scaling": "none"}
    if d.tail.endswith("or_last"):
        yield {"driver": d.driver.replace("plain", "enumerate")}
    if d.tail == "short_or_last":
        yield _simplest("guard") | {"scaling": "assign"}
    if d.tail.endswith("flush"):
        yield {"guard": "reset_equal", "step_at": "step"}
        yield _simplest("backward")
    if d.tail == "short_flush":
        yield {"scaling": "gradients"}
    if d.has_short_tail:
        yield {"length": "4", "schedule_in": "updates"}
    if d.guard in INDEX_GUARDS.split() and d.driver == "plain":
        yield {"guard": "count_first"}
    if d.guard == "run_position" and not d.has_epochs:
        yield _simplest("guard")
    if d.guard_slip not in ("no", "inverted", "holds_backward", *_SLIPS_OF.get(d.guard, ())):
        yield _simplest("guard_slip")
    if d.scaling == "other_literal":
        yield {"length_from": "literal"}
    if d.scaling == "if_above_one" and d.length_from == "literal":
        yield _simplest("scaling")


_REMAINDER_SLIPS = ("early", "late", "no_parentheses", "bare")
_SLIPS_OF = {
    "remainder": _REMAINDER_SLIPS,
    "run_position": _REMAINDER_SLIPS,
    "not_remainder": ("early",),
    "count_first": ("bare", "never_raised"),
    "count_last": (*_REMAINDER_SLIPS, "never_raised"),
    "reset_equal": ("never_raised", "never_reset"),
    "reset_at_least": ("never_raised", "never_reset"),
    "countdown": ("never_reset",),
    "distance": ("never_reset",),
}


def _placement_corrections(d):
    places = {"step_at": d.step_at, "clear_at": d.clear_at, "clip_at": d.clip_at}
    places |= {"schedule_at": d.schedule_at, "average_at": d.average_at}
    if not d.has_epochs:
        yield _simplest(*(name for name, place in places.items() if "epoch" in place))
    if d.guard_style == "continue" and ("end" in places.values() or d.guard == "count_last"):
        yield _simplest("guard_style")
    if d.guard_style == "continue" and d.scaler_slip == "early_update":
        yield _simplest("guard_style")
    if d.guard_style == "handed" and (d.clear_at == "window_start" or d.guard == "list"):
        yield {"guard_style": "flag"}
    if d.guard_style == "handed":
        yield {"batch_helper": "yes"}
    if d.backward == "once":
        yield _simplest("guard_slip")
    if d.backward == "once" and d.scaling in ("after_backward", "unused_copy"):
        yield _simplest("scaling")
    if d.clear == "first_only":
        yield {"optimizer": "two"}
    if d.scaler_slip != "no" and d.scaler == "no":
        yield {"scaler": "always"}
    if d.scaler_slip in ("no_unscale", "late_unscale") and d.clip_at == "nowhere":
        yield {"clip_at": "before_step"}
    if d.schedule_in == "micro_batches" and d.schedule_at == "nowhere":
        yield {"schedule_at": "after_step"}
    if d.schedule == "exponential" or d.schedule_at.startswith("epoch"):
        yield _simplest("schedule_in")
    for name in ("clip", "schedule", "average"):
        if places[f"{name}_at"] == "nowhere":
            yield _simplest(name)


_RESTARTING_GUARDS = (
    "remainder",
    "last_remainder",
    "not_remainder",
    "reset_equal",
    "reset_at_least",
)
_WITHOUT_N = ("none", "gradients", "sum_of_samples", "share_of_samples", "other_literal")
_PLAIN_DIVISIONS = ("assign", "in_place", "at_backward", "inline", "copy")


def _exemptions(d):
    # A loop that steps and clears on every batch is not written to accumulate.
    if d.step_at != "step":
        yield {"clear_at": "after_step", "backward": d.backward.replace("once", "method")}
        yield {"clear": "optimizer" if d.clear in ("uncalled", "first_only") else d.clear}
    # Once the step is moved, such a schedule is as right left behind as moved and shortened.
    if d.step_at != "step" and d.paces_by_micro_batch:
        yield _simplest("schedule_in")
    # Without the step under it, a guard that is broken as well shows no sign of being a window's.
    if d.step_at != "step" and d.guard_slip in ("holds_backward", "never_reset", "never_raised"):
        yield _simplest("guard_slip")
    # With another length of loader this flush would go uncleared, so ACC102 is no false alarm.
    if d.tail == "or_last" and d.clear_at == "window_start" and d.guard not in _RESTARTING_GUARDS:
        yield _simplest("clear_at")
    # Without its 1/N, only names tell a step in an inner loop from a missing clear.
    if d.has_inner_loop and d.step_at != "step" and d.scaling not in _PLAIN_DIVISIONS:
        yield _simplest("scaling")
    # Halving two terms is as likely their mean.
    if (d.length, d.loss, d.scaling) == ("2", "two_terms", "twice"):
        yield _simplest("loss")
    # Only names tell the parts of a batch from time steps, whose losses are rightly summed.
    if (d.splits_batches or d.driver == "inner_list") and d.backward == "once":
        yield _simplest("backward")
    if d.driver in ("split", "strided") and d.scaling not in _PLAIN_DIVISIONS:
        yield _simplest("schedule_in")
    # Under a budget of samples, or over parts of a size, N is not known.
    if d.guard == "samples" and d.scaling in ("twice", "multiplied", "other_literal"):
        yield _simplest("scaling")
    if d.driver in ("split", "strided") and d.scaling in ("twice", "multiplied", "other_literal"):
        yield _simplest("scaling")
    if d.guard == "samples" and d.scaling not in _PLAIN_DIVISIONS and d.schedule_at != "after_step":
        yield _simplest("schedule_at")
    if d.guard == "samples":
        yield _simplest("schedule_in", "guard_slip") | {
            "clear_at": d.clear_at.replace("window_start", "after_step")
        }
    # An attribute may be raised by code that is out of sight.
    if d.home == "class" and d.guard_slip == "never_raised":
        yield _simplest("guard_slip")
    if d.home == "class" and d.guard == "distance" and d.guard_slip != "holds_backward":
        yield _simplest("guard_slip")
    # So may a list be filled.
    if d.guard == "list" and d.guard_slip == "inverted":
        yield _simplest("guard_slip")
    # Without a division by N, only names tell such a guard from a delayed update.
    is_delay = d.guard_slip == "holds_backward" or d.guard in COUNTER_GUARDS.split()
    if is_delay and d.guard_slip != "no" and d.scaling in _WITHOUT_N:
        yield _simplest("guard_slip" if d.has_short_tail else "scaling")
    # Clipping twice in a row differs from clipping once only by PyTorch's epsilon.
    if "+" in d.clip_at and (d.guard == "none" or d.step_at != "step"):
        yield {"clip_at": "before_step"}
    # Without shuffling, `cycle` costs only memory, and ACC502 would pass for a false alarm.
    if d.fetch == "itertools_cycle":
        yield {"shuffle": "yes"}
    # No rule covers an average that is updated once per update, but just before it.
    if d.average_at == "after_backward" and (d.guard == "none" or d.step_at != "step"):
        yield {"average_at": "after_step"}
