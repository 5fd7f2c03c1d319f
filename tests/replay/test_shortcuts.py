"""Memos and checkpoints save work, and change no timeline."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from textwrap import dedent
from unittest.mock import patch

import pytest

from accumlint.checker.analysis import Analysis
from accumlint.config.context import Context
from accumlint.program.nodes import Node
from accumlint.replay.checkpoint import Checkpoint
from accumlint.replay.interpreter import Interpreter
from accumlint.replay.memo import Memos
from accumlint.text.source import Source
from accumlint.timeline.events import Event, Loss, Scaling
from accumlint.timeline.subjects import Loader, Optimizer, Scheduler
from accumlint.timeline.unread import UnreadCall

FIXTURES = sorted((Path(__file__).parents[2] / "fixtures").glob("*.py"))
LOOP = """\
def forward(x, y, step):
{helper}

def train(model, loader, optimizer, args):
    state, history, first = State(), [], True
    for i, (x, y) in enumerate(loader):
{body}
        loss.backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
            optimizer.zero_grad()
            first = state.is_first = True
        else:
            first = state.is_first = False
"""
PLAIN = "return criterion(model(x), y)"
CALL = "loss = forward(x, y, i)"
BODIES = {
    "a counter that is only passed on": (CALL, "return criterion(model(x, step), y)"),
    "a counter that is tested": (CALL, f"if step == 5:\n    {PLAIN} * 2\n{PLAIN}"),
    "a counter that picks an item": (CALL, f"{PLAIN} * [1, 2, 3][step]"),
    "a variable that the guard sets": (f"{CALL}\nif first:\n    loss = loss / 2", PLAIN),
    "an attribute that the guard sets": (f"{CALL}\nif state.is_first:\n    loss = loss / 2", PLAIN),
    "a division in place": (f"{CALL}\nloss.div_(args.accum)", PLAIN),
    "a part that is divided in place": (
        "out = model(x)\nout.loss.div_(args.accum)\nloss = out.loss",
        PLAIN,
    ),
    "a method of a copied result": ("out = model(x)\nout.mean()\nloss = out.mean()", PLAIN),
    "a list that grows": (f"{CALL}\nhistory.append(loss)\nloss = sum(history)", PLAIN),
    "a dict that is filled in": ("d = {}\nd['a'] = forward(x, y, i)\nloss = d['a'] / 2", PLAIN),
    "a state that is carried on": ("out, state = model(x, state)\nloss = criterion(out, y)", PLAIN),
    "a total over an inner loop": (
        CALL,
        "total = 0\nfor part in x:\n    total += criterion(model(part), y)\nreturn total",
    ),
    "a count of the batch": (f"{CALL}\nn = y.numel()\nloss = loss * 2 / n", PLAIN),
}


def analysis_of(text, path=None):
    return Analysis(Source(text), Context(frozenset(), path))


def described(timelines):
    """All that the events hold, with the objects that have an identity numbered."""
    numbers = {}

    def number(thing):
        return numbers.setdefault(thing, len(numbers))

    def plain(thing):
        if isinstance(thing, Event | Optimizer | Scheduler | Loader):
            return number(thing)
        if isinstance(thing, Node):
            return thing.code
        if isinstance(thing, tuple | list):
            return [plain(part) for part in thing]
        if isinstance(thing, frozenset):
            return sorted(repr(plain(part)) for part in thing)
        return whole(thing) if is_dataclass(thing) else isinstance(thing, UnreadCall) or repr(thing)

    def whole(thing):
        parts = {f.name: getattr(thing, f.name) for f in fields(thing) if f.name != "made"}
        if isinstance(thing, Loss | Scaling):
            parts["sources"] = sorted((number(made), part) for made, part in sorted(thing.sources))
        for clock in ("tick", "serial", "born"):  # only their order matters
            parts[clock] = bool(parts.get(clock))
        return type(thing).__name__, {name: plain(part) for name, part in parts.items()}

    def one(timeline):
        numbers.clear()
        return [(number(event), whole(event)) for event in timeline.events]

    return list(map(one, timelines))


def in_full(text, path=None):
    with (
        patch.object(Memos, "execute", lambda memos, statement: memos._in_full(statement)),
        patch.object(Checkpoint, "restore", lambda *_: False),
    ):
        return analysis_of(text, path).timelines


def statements_run(work):
    with patch.object(
        Interpreter, "_execute", autospec=True, side_effect=Interpreter._execute
    ) as m:
        work()
    return m.call_count


def loop_with(body, helper):
    helper, body = helper.replace("\n", "\n    "), body.replace("\n", "\n        ")
    return LOOP.format(helper=f"    {helper}", body=f"        {body}")


@pytest.mark.parametrize("name", BODIES)
def test_what_changes_between_passes_is_seen(name):
    text = loop_with(*BODIES[name])
    expected = described(in_full(text))
    assert len(expected[0]) > 30
    assert described(analysis_of(text).timelines) == expected


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_fixtures_have_the_same_timelines(fixture):
    text = fixture.read_text()
    assert described(analysis_of(text).timelines) == described(in_full(text))


def test_a_long_forward_pass_is_interpreted_once():
    text = loop_with(CALL, "x = layer(x)\n" * 100 + PLAIN)
    assert statements_run(lambda: in_full(text)) > 1200
    assert statements_run(lambda: analysis_of(text).timelines) < 250


def test_replays_share_the_set_up_unless_their_flag_bears_on_it():
    clips = "".join(
        f"    if args.flag_{n}:\n        torch.nn.utils.clip_grad_norm_(model.parameters(), {n})\n"
        for n in range(6)
    )
    text = "import torch\n" + "model = wrap(model)\n" * 100
    text += dedent("""\
        if args.resume:
            optimizer.zero_grad()
        for x, y in loader:
            criterion(model(x), y).backward()
        """)
    text += f"{clips}    optimizer.step()\n"
    assert len(in_full(text)) == 8
    assert described(analysis_of(text).timelines) == described(in_full(text))
    assert statements_run(lambda: analysis_of(text).timelines) < 600


def test_logging_is_left_out_although_its_names_are_those_of_the_loss():
    report = "def report(loss):\n" + "    loss = rounded(loss)\n" * 50 + "    return loss\n"
    text = report + loop_with(f"{CALL}\nprint(report(i + 1))", PLAIN)
    assert statements_run(lambda: analysis_of(text).timelines) < 250
