"""The recorder, the reference and the comparison, with no linter involved."""

import math
from dataclasses import replace

import pytest
import torch
from torch.optim import optimizer as optimizer_module

from accumlint.runtime.comparison import compare
from accumlint.runtime.devices import DeviceUnavailableError, choose_device
from accumlint.runtime.fixture import measure_loop, read_fixture, run_loop, shipped_fixtures
from accumlint.runtime.memory import peak_memory
from accumlint.runtime.recorder import record
from accumlint.runtime.reference import train_reference
from accumlint.runtime.task import FEATURES, HIDDEN, make_dataset, make_model
from accumlint.text.source import Source

CPU = torch.device("cpu")
FIXTURES = {fixture.name: fixture for fixture in shipped_fixtures()}
CLIPPING = [
    name
    for name, fixture in FIXTURES.items()
    if any(spec.max_norm or spec.max_value for spec in fixture.recipe.optimizers)
]
STEP = "optimizer.step()"
AVERAGE = "ema_model.update_parameters(model)"


def edited(name, *replacements):
    """A fixture's source, with (old, new) pieces of its text replaced."""
    text = FIXTURES[name].source.text
    for old, new in replacements:
        assert text.count(old) == 1
        text = text.replace(old, new)
    return Source(text)


def run_edited(name, *replacements):
    run = run_loop(name, edited(name, *replacements), CPU)
    return compare(run, train_reference(FIXTURES[name].recipe, CPU))


def measure_edited(name, *replacements):
    return measure_loop(name, edited(name, *replacements), CPU)


def in_guard(*statements):
    return "\n                ".join(statements)


@pytest.mark.parametrize("name", FIXTURES)
def test_only_correct_and_wasteful_fixtures_match_as_written(name):
    fixture = FIXTURES[name]
    assert run_edited(name).matches == bool(not fixture.expected_codes or fixture.saving)


@pytest.mark.parametrize("name", CLIPPING)
def test_clips_are_tight_enough_to_matter(name):
    recipe = FIXTURES[name].recipe
    unclipped = tuple(replace(spec, max_norm=None, max_value=None) for spec in recipe.optimizers)
    without = train_reference(replace(recipe, optimizers=unclipped), CPU)
    assert compare(without, train_reference(recipe, CPU)).gradients > 0.01


def test_a_right_fix_by_hand_matches():
    assert run_edited("unscaled_adam", ("loss.backward()", "(loss / 4).backward()")).matches


def test_wrong_scale_under_adam_shows_in_the_gradients_and_barely_in_the_weights():
    comparison = run_edited("unscaled_adam", ("loss.backward()", "(loss / 2).backward()"))
    assert comparison.gradients == pytest.approx(1, rel=1e-3)
    assert comparison.weights < 1e-4


def test_a_scale_that_is_wrong_in_the_eleventh_digit_is_caught():
    fix = ("loss.backward()", "(loss / 4.00000000004).backward()")
    assert "gradients" in run_edited("unscaled_adam", fix).differences


def test_dividing_the_rate_gives_the_right_weights_but_is_no_match():
    comparison = run_edited("unscaled_closure", ("lr=0.05", "lr=0.05 / 3"))
    assert comparison.differences == ("gradients", "rates")


def test_a_clip_moved_after_the_step_is_caught():
    clip = "nn.utils.clip_grad_norm_(model.parameters(), max_grad_norm)"
    moved = run_edited("clip_after_each_backward", (clip, "pass"), (STEP, in_guard(STEP, clip)))
    assert moved.differences == ("gradients", "weights")


def test_a_scheduler_moved_before_the_step_is_caught():
    moves = ("scheduler.step()", "pass"), (STEP, in_guard("scheduler.step()", STEP))
    assert "rates" in run_edited("schedule_cosine", *moves).differences


def test_cycle_in_place_of_a_restart_is_caught_because_it_never_reshuffles():
    cycle = ("def cycle(", "from itertools import cycle\ndef unused(")
    assert "batches" in run_edited("correct_own_cycle", cycle).differences


def test_an_iterator_that_is_hoisted_but_never_restarted_is_caught():
    hoist = ("iteration = 0", "iteration, batches = 0, iter(loader)")
    fetch = ("= next(iter(loader))", "= next(batches)")
    assert run_edited("iterator_each_step", hoist, fetch).differences == ("StopIteration",)


def test_a_short_last_window_matches_only_when_flushed_and_divided_by_its_true_size():
    name = "tail_leaks_into_next_epoch"
    flush = ("== 0:", "== 0 or i + 1 == len(loader):")
    true_size = ("loss / accum_steps", "loss / (accum_steps if i < 20 else 4)")
    assert run_edited(name).differences == ("8 updates of body.0.weight, not 10",)
    assert run_edited(name, flush).differences == ("gradients", "weights")
    assert run_edited(name, flush, true_size).matches


def test_a_schedule_length_that_is_rounded_down_is_caught():
    def with_length(length):
        return run_edited("long_schedule_one_cycle", ("epoch=len(loader)", f"epoch={length}"))

    assert with_length("-(-len(loader) // accum_steps)").matches
    assert with_length("len(loader) // accum_steps").differences[0].startswith("ValueError")


@pytest.mark.parametrize(
    ("step", "differences"),
    [
        pytest.param(in_guard(STEP, AVERAGE), (), id="after the step"),
        pytest.param(in_guard(AVERAGE, STEP), ("average",), id="before the step"),
        pytest.param(in_guard(STEP, AVERAGE, AVERAGE), ("average",), id="twice"),
        pytest.param(STEP, ("average",), id="lost"),
    ],
)
def test_the_average_must_follow_each_step(step, differences):
    moved = run_edited("average_outside_guard", (AVERAGE, "pass"), (STEP, step))
    assert moved.differences == differences


@pytest.mark.parametrize("old", ["return ema.module", "REFERENCE_AVERAGE"])
def test_an_average_on_one_side_only_is_no_match(old):
    fixture = read_fixture("mine", edited("correct_average_with_interval", (old, f"# {old}")))
    run = run_loop(fixture.name, fixture.source, CPU)
    assert compare(run, train_reference(fixture.recipe, CPU)).differences == ("average",)


@pytest.mark.parametrize("name", ["token_means_ignore_index", "token_means_masked"])
def test_token_means_are_wrong_only_because_of_the_padding(name):
    assert run_edited(name).differences == ("gradients", "weights")
    unpadded = read_fixture(name, edited(name, ("PAD = 0", "PAD = -100")))
    run = run_loop(name, unpadded.source, CPU)
    assert compare(run, train_reference(unpadded.recipe, CPU)).matches


@pytest.mark.parametrize("name", ["eval_mode_after_first_epoch", "eval_mode_left_by_helper"])
def test_evaluation_mode_changes_the_gradients_only_because_of_the_batch_norm(name):
    assert "gradients" in run_edited(name).differences
    plain = read_fixture(name, edited(name, (" norm,", ""), ("NORM = True", "NORM = False")))
    run = run_loop(name, plain.source, CPU)
    # Samples that pass in evaluation mode are not counted as trained on.
    assert compare(run, train_reference(plain.recipe, CPU)).differences == ("batches",)


@pytest.mark.parametrize(("told", "matches"), [("epoch", True), ("epoch + 1", False), ("0", False)])
def test_a_sampler_must_be_told_the_very_epoch(told, matches):
    header = "for epoch in range(epochs):"
    fix = header, f"{header}\n        sampler.set_epoch({told})"
    assert run_edited("sampler_never_told_the_epoch", fix).matches == matches


def test_only_the_critic_gets_foreign_gradients():
    fixture = FIXTURES["foreign_clear_after_step"]
    runs = run_loop(fixture.name, fixture.source, CPU), train_reference(fixture.recipe, CPU)

    def first_gradients_agree(parameter):
        seen, expected = (run.updates[parameter][0].gradient for run in runs)
        return seen == pytest.approx(expected)

    assert first_gradients_agree("body.0.weight")
    assert not first_gradients_agree("head.weight")


@pytest.mark.parametrize("name", ["stale_graph_deferred_step", "stale_graph_second_optimizer"])
def test_a_stale_graph_still_raises_after_memory_was_measured(name):
    measure_edited(name)
    (difference,) = run_edited(name).differences
    assert "modified by an inplace operation" in difference


def test_saved_activations_are_counted_to_the_byte_and_without_weights():
    model, inputs = make_model(CPU), make_dataset().tensors[0][:5]

    def two_passes():
        for _ in range(2):
            model(inputs).sum().backward()

    # The body saves its input, and the Tanh and the head each save the hidden layer.
    saved = 5 * (FEATURES + 2 * HIDDEN) * inputs.element_size()
    assert peak_memory(two_passes, model) == {"activations": saved, "graphs": 1}


def test_one_backward_for_a_window_holds_n_times_the_activations():
    each = ("window_loss = window_loss + loss / accum_steps", "(loss / accum_steps).backward()")
    fix = each, ("window_loss.backward()", "pass")
    held = measure_edited("held_graphs_until_guard")["activations"]
    assert held == 4 * measure_edited("held_graphs_until_guard", *fix)["activations"] > 0
    assert run_edited("held_graphs_until_guard", *fix).matches


def test_a_total_after_backward_keeps_graphs_but_no_activations():
    live = measure_edited("running_total_after_backward")
    detached = measure_edited("running_total_after_backward", ("+= loss", "+= loss.detach()"))
    # The variable `loss` keeps the last graph until the next one is built.
    assert (live["graphs"], detached["graphs"]) == (24, 2)
    assert live["activations"] == detached["activations"]


def test_the_grad_scaler_really_scales():
    comparison = run_edited("correct_amp_helper", ("scaler.unscale_(optimizer)", "pass"))
    assert "gradients" in comparison.differences


@pytest.mark.parametrize(
    ("old", "new", "differences"),
    [
        pytest.param(STEP, "pass", ("no update",), id="never steps"),
        pytest.param(STEP, in_guard("model.zero_grad()", STEP), ("no update",), id="no gradients"),
        pytest.param("loss / ", "loss * torch.nan / ", ("gradients", "weights"), id="NaN"),
        pytest.param("epochs=2", "epochs=1", ("6 updates of body.0.weight, not 12",), id="short"),
        pytest.param("epochs=2", "epochs=3", ("18 updates of body.0.weight, not 12",), id="long"),
        pytest.param(
            "model.parameters()",
            "model.body.parameters()",
            ("0 updates of head.weight, not 12",),
            id="part of the model left out",
        ),
        pytest.param(
            STEP, f"{STEP}\n    model.head.bias.data += 1", ("weights",), id="changed at the end"
        ),
        pytest.param(
            STEP, f"{STEP}\n    raise OSError('x')", ("OSError: x",), id="raises at the end"
        ),
    ],
)
def test_a_correct_loop_stops_matching(old, new, differences):
    assert run_edited("correct_clear_at_window_start", (old, new)).differences == differences


def test_nan_does_not_even_match_itself():
    history = train_reference(FIXTURES["four_faults"].recipe, CPU)
    *finite, _ = history.final_weights["head.bias"]
    weights = {**history.final_weights, "head.bias": (*finite, math.nan)}
    poisoned = replace(history, final_weights=weights)
    assert compare(poisoned, poisoned).differences == ("weights",)


def test_two_runs_without_updates_do_not_match():
    idle = replace(train_reference(FIXTURES["four_faults"].recipe, CPU), updates={})
    assert compare(idle, idle).differences == ("no update",)


def test_a_loop_that_never_ends_is_stopped():
    (difference,) = run_edited("correct_restarted_iterator", ("step += 1", "pass")).differences
    assert difference.startswith("still running after")


def test_broken_syntax_is_a_difference():
    (difference,) = run_edited("correct_restarted_iterator", ("step += 1", "step +=")).differences
    assert difference.startswith("SyntaxError")


def test_an_optimizer_subclass_that_calls_super_makes_one_update():
    class Subclass(torch.optim.SGD):
        def step(self):
            super().step()

    model, inputs = make_model(CPU), make_dataset().tensors[0]

    def train():
        # PyTorch hooks a class's `step` when it is first instantiated.
        torch.optim.SGD(model.parameters(), lr=0.1)
        model(inputs[[7, 2]]).sum().backward()
        Subclass(model.parameters(), lr=0.25).step()

    (update,) = record(train, model, inputs).updates["head.bias"]
    assert (update.samples, update.gradient, update.rate) == ((2, 7), (2.0, 2.0, 2.0), 0.25)


def test_no_hook_outlives_an_interrupted_run():
    model, inputs = make_model(CPU), make_dataset().tensors[0]

    def hook_counts():
        return [
            len(optimizer_module._global_optimizer_pre_hooks),
            len(optimizer_module._global_optimizer_post_hooks),
            sum(len(module._forward_pre_hooks) for module in model.modules()),
        ]

    before = hook_counts()

    def train():
        assert hook_counts() == [count + 1 for count in before]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record(train, model, inputs)
    assert hook_counts() == before


def test_a_run_leaves_the_random_state_alone_and_prints_nothing(capsys):
    state = torch.get_rng_state()
    run_edited("clear_at_top_of_loop")
    assert torch.equal(torch.get_rng_state(), state)
    assert capsys.readouterr() == ("", "")


def test_data_parallel_stays_on_the_cpu_although_there_is_a_gpu(monkeypatch):
    fixture = FIXTURES["unscaled_data_parallel"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert run_loop(fixture.name, fixture.source, CPU).error is None
    assert torch.cuda.is_available()


@pytest.mark.parametrize(
    ("name", "has_gpu", "chosen"),
    [("auto", False, "cpu"), ("auto", True, "cuda"), ("cpu", True, "cpu"), ("cuda", True, "cuda")],
)
def test_choice_of_device(monkeypatch, name, has_gpu, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert choose_device(name).type == chosen


def test_cuda_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DeviceUnavailableError):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("EXPECTED_FINDINGS", "FINDINGS", "EXPECTED_FINDINGS"),
        ('"size"', '"batch"', "batch"),
        ('"activations"', '"bytes"', "activations or graphs"),
        ('"factor": 4', '"factor": 1', "above 1"),
    ],
)
def test_a_wrong_declaration_is_named(old, new, named):
    text = FIXTURES["held_graphs_until_guard"].source.text.replace(old, new)
    with pytest.raises(ValueError, match=f"fixture mine .*{named}"):
        read_fixture("mine", Source(text))
