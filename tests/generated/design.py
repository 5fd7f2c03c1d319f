"""The choices that make up a generated loop.

Nothing here says whether a loop is correct. Slips are set apart only so that a loop gets few of
them: some are harmless, some cancel, and PyTorch decides.
"""

from dataclasses import dataclass, field, fields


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
PACING_DECORATORS = "paced_by_closure paced_by_attribute"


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

    guard: str = choice(
        f"{INDEX_GUARDS} remainder remainder remainder remainder {COUNTER_GUARDS} samples none "
        f"{PACING_DECORATORS}"
    )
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
    clip: str = choice("norm norm value if_set")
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

    logging: str = choice("no total periodic per_update every_batch", "live_total live_list")
    protection: str = choice("no no no skip_nan out_of_memory autocast")
    validation: str = choice("no no no yes")

    gradients_read: str = choice("no no no no no after_step after_loop in_caller")
    gradient_reader: str = choice("one_weight all_weights helper if_any")
    norm_kept: str = choice("no no no variable default item attribute")
    norm_read: str = choice("never every_batch every_batch under_guard after_loop")
    checkpoint: str = choice("no no no no no no no index multiple quotient derived updates")
    rate_log: str = choice("no no no no no no no no no list variable item")
    clamp: str = choice("no no no no no no no no no no_grad data helper")
    term: str = choice(f"{'no ' * 16}if conditional empty_sum helper")
    term_total: str = choice("added assigned listed as_float")

    wrapper: str = choice(f"{'no ' * 12}except finally fallback profile nullcontext no_grad")
    wrapped: str = choice("clear clip backward step update micro_batch guard")
    clear_via: str = choice(
        f"{'direct ' * 16}partial lambda bound function object hook decorator decorator"
    )
    step_via: str = choice(f"{'direct ' * 24}partial lambda bound function object hook")
    decorator: str = choice(f"{'no ' * 15}wraps factory enable_grad")
    yields: str = choice(f"{'nowhere ' * 18}after_backward end after_step")
    consumer: str = choice("drain list log gradients")
    caller: str = choice(f"{'no ' * 12}both_arms flag else_arm main")
    imported: str = choice(f"{'nothing ' * 10}tools helpers")
    import_style: str = choice("names module")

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
    def is_paced(self):
        """Whether a decorator stands in for the guard."""
        return self.guard in PACING_DECORATORS.split()

    @property
    def opens_at_once(self):
        """Whether a slip opens the guard on the first micro-batch."""
        return self.guard_slip in ("early", "inverted", "bare")

    @property
    def may_never_open(self):
        return self.guard_slip in ("no_parentheses", "never_raised")

    @property
    def just_after_step(self):
        """The place of what follows the step, wherever that is."""
        return "after_step" if self.step_at == "step" else self.step_at

    @property
    def has_helper_in_loop(self):
        return "yes" in (self.update_helper, self.batch_helper, self.epoch_helper)

    def has_gradients(self, place):
        """Whether every `.grad` is sure to be set at `place`, so that a reader need not test it."""
        clears = set() if self.clear == "uncalled" else set(self.clear_at.split("+"))
        is_irregular = self.tail.endswith("flush") and self.guard_slip != "no"
        if self.backward == "once" or self.guard_slip == "holds_backward":
            is_irregular |= (place, self.step_at) != ("after_step", "step")
            is_irregular |= self.tail.endswith("flush")
        earlier = {"after_backward"}
        if place != "after_backward":
            earlier |= {"before_step", "end"}
        if place not in ("after_backward", "after_step") or self.clear_via == "hook":
            earlier.add("after_step")
        if place == "after_step" and self.step_at == "end":
            earlier.add("after_step")
        return not is_irregular and clears.isdisjoint(earlier)

    @property
    def window(self):
        return 1 if self.guard == "none" else int(self.length)
