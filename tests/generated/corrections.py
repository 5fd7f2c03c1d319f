"""Choices that cannot be written down together, and what each such design becomes."""

from .design import INDEX_GUARDS, Design


def corrections(design):
    """Changes, of which the first that alters the design is to be made."""
    yield from _window_corrections(design)
    yield from _placement_corrections(design)
    yield from _generator_corrections(design)
    yield from _indirection_corrections(design)
    yield from _reader_corrections(design)
    yield from _periodic_corrections(design)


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
    "paced_by_closure": ("early",),
    "paced_by_attribute": ("early",),
}


def _placement_corrections(d):
    places = {"step_at": d.step_at, "clear_at": d.clear_at, "clip_at": d.clip_at}
    places |= {"schedule_at": d.schedule_at, "average_at": d.average_at}
    if not d.has_epochs:
        yield _simplest(*(name for name, place in places.items() if "epoch" in place))
    if d.guard_style == "continue" and ("end" in places.values() or d.guard == "count_last"):
        yield _simplest("guard_style")
    needs_end = d.scaler_slip == "early_update" or d.yields == "end" or d.rate_log != "no"
    if d.guard_style == "continue" and needs_end:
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


def _generator_corrections(d):
    if d.yields == "nowhere":
        yield _simplest("consumer")
        return
    # A `yield` has to stand in the generator itself, and not in a helper.
    yield _simplest("epoch_helper", "batch_helper") | {
        "guard_style": d.guard_style.replace("handed", "flag"),
        "clear_via": d.clear_via.replace("decorator", "object"),
        "guard": "remainder" if d.is_paced else d.guard,
    }
    if d.yields == "after_step":
        yield _simplest("update_helper")
    if d.consumer == "gradients" and not d.has_gradients(d.yields):
        yield {"consumer": "log"}


def _indirection_corrections(d):
    if d.is_paced:
        yield _simplest("guard_style", "tail") | {"update_helper": "yes"}
        yield {"guard_slip": "early" if d.guard_slip == "early" else "no"}
        yield {"driver": d.driver.replace("plain", "enumerate")}
    # A method's decorator is called before there is a `self`.
    if d.is_paced and d.home == "class" and d.length_from not in ("literal", "call"):
        yield {"length_from": "constant"}
    clears_after_step = "after_step" in d.clear_at
    if d.clear_via == "decorator" and not (clears_after_step or d.clear_at == "top"):
        yield {"clear_via": "object"}
    if d.clear_via == "decorator":
        yield {"update_helper" if clears_after_step else "batch_helper": "yes"}
    if (d.is_paced or d.clear_via == "decorator") and d.home != "class":
        yield {"helpers": "closures"}
    if d.clear_via == "hook" and not (clears_after_step and d.step_at == "step"):
        yield {"clear_via": "lambda"}
    if d.clear_via == "hook" and d.clear in ("model", "by_hand") and d.optimizer == "two":
        yield _simplest("clear")
    if d.step_via == "hook" and d.scaler != "no":
        yield {"step_via": "lambda"}
    if d.step_via == "hook":
        yield {"optimizer": "two"}
    if d.decorator != "no" and d.yields == "nowhere" and not d.has_helper_in_loop:
        yield {"batch_helper": "yes"}
    if d.imported != "nothing" and d.clear_via == "direct":
        yield {"clear_via": "object"}
    if d.imported == "helpers" and d.yields == "nowhere":
        yield {"update_helper": "yes"}
    if d.imported == "nothing":
        yield _simplest("import_style")
    if d.wrapper == "no" or (d.wrapped == "clip" and d.clip_at == "nowhere"):
        yield _simplest("wrapped")
    if d.wrapper in ("fallback", "no_grad") and d.wrapped != "clip":
        yield _simplest("wrapped")


def _reader_corrections(d):
    """A reader is written so that it does not raise in the loop as it is generated."""
    if d.gradients_read in ("after_loop", "in_caller") and not d.has_gradients("after_loop"):
        yield {"gradients_read": "after_step"}
    if d.gradients_read == "after_step" and not d.has_gradients("after_step"):
        yield {"gradient_reader": "if_any"}
    if d.gradients_read == "no":
        yield _simplest("gradient_reader")
    if d.clip == "value" or d.clip_at == "nowhere":
        yield _simplest("norm_kept")
    if d.norm_kept == "no":
        yield _simplest("norm_read")
    elif not _has_norm_when_read(d):
        yield {"norm_kept": "default"}
    if d.term == "no":
        yield _simplest("term_total")


def _has_norm_when_read(d):
    is_per_batch = d.clip_at.startswith(("before_backward", "after_backward", "end"))
    match d.norm_read:
        case "every_batch":
            return is_per_batch or d.guard == "none"
        case "under_guard":
            return d.clip_at != "end" or d.has_inner_loop
        case "after_loop":
            return is_per_batch or not d.may_never_open
    return True


def _periodic_corrections(d):
    if d.has_inner_loop or d.may_never_open:
        yield _simplest("rate_log")
    # Neither an inner loop's update nor a flush has a micro-batch's index to test.
    if d.checkpoint != "no" and (d.has_inner_loop or d.tail.endswith("flush")):
        yield {"checkpoint": "updates"}
    if d.checkpoint not in ("no", "updates") or d.rate_log != "no":
        yield {"driver": d.driver.replace("plain", "enumerate")}
