"""What waits for what. A rule blocks on a marker in the text, so that no test goes by the clock."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import pytest_asyncio
from commands import installed_pack

from accumlint.server.dispatcher import MOST_WORKERS

from .editor import PATIENCE, codes, span, until
from .samples import CLEARS_EARLY, CORRECT, UNSCALED

pytestmark = pytest.mark.asyncio(loop_scope="session")

# NAME is that of the optimizer. Each visit leaves a file `NAME.PID`, and may wait for `NAME.go`.
BLOCKING_RULE = '''\
"""Blocks on an optimizer with a marked name."""
import os, time
from pathlib import Path
from accumlint.events import Clear, Step, only
CODE = "LAB1"
def block(name):
    Path(f"{name}.blocked").touch()
    while not Path(f"{name}.go").exists():
        time.sleep(0.01)
def check(timeline):
    steps, clears = only(Step, timeline.events), only(Clear, timeline.events)
    for name in {step.at.node.code.partition(".")[0] for step in steps}:
        Path(f"{name}.{os.getpid()}").touch()
        is_fixed = bool(clears) and len(clears) <= len(steps)
        if name.startswith("deaf"):
            time.sleep(600)
        if "finalizer" in name:
            type("Garbage", (), {"__del__": lambda _: block(name)})()
        if name.startswith("slow") or (name.startswith("unproved") and is_fixed):
            block(name)
    return ()
'''


@pytest_asyncio.fixture(loop_scope="session")
async def editor(launch, in_scratch_directory):
    return await launch(env={**os.environ, **installed_pack(blocking=BLOCKING_RULE)})


def marked(name, text=CLEARS_EARLY):
    return text.replace("optimizer", f"{name}_optimizer")


def uri_of(name):
    return Path(f"{name}.py").absolute().as_uri()


def processes_that_saw(name):
    return {int(file.suffix[1:]) for file in Path().glob(f"{name}_optimizer.[0-9]*")}


def workers(editor):
    return {child.pid for child in psutil.Process(editor._server.pid).children()}


async def blocked(name):
    await until(Path(f"{name}_optimizer.blocked").exists)


def release(name):
    Path(f"{name}_optimizer.go").touch()


def rewrite(editor, uri, text):
    editor.type(uri, span(0, 0, editor.texts[uri].count("\n"), 0), text)


@pytest.mark.parametrize("name", ["slow", "slow_in_a_finalizer"])
async def test_a_newer_version_stops_the_check_and_keeps_the_process(editor, uri, name):
    editor.start_opening(uri, marked(name))
    await blocked(name)
    rewrite(editor, uri, marked("quick", UNSCALED))
    first = await asyncio.wait_for(editor.published[uri].get(), PATIENCE)
    assert (first.version, codes(first.diagnostics)) == (2, ["ACC201"])
    assert processes_that_saw(name) == processes_that_saw("quick") == workers(editor)
    assert not editor.log_messages


async def test_closing_stops_the_check(editor, uri):
    editor.start_opening(uri, marked("slow"))
    await blocked("slow")
    editor.close(uri)
    assert await editor.next_diagnostics(uri) == []
    assert codes(await editor.open(uri, marked("quick"))) == ["ACC101"]
    assert processes_that_saw("slow") == processes_that_saw("quick")


async def test_a_check_that_will_not_stop_is_killed(editor, uri):
    editor.start_opening(uri, marked("deaf"))
    await until(lambda: processes_that_saw("deaf"))
    rewrite(editor, uri, UNSCALED)
    assert codes(await editor.next_diagnostics(uri)) == ["ACC201"]
    await until(lambda: workers(editor).isdisjoint(processes_that_saw("deaf")))


async def test_another_document_does_not_wait_and_each_keeps_its_process(editor):
    slow, other = uri_of("slow"), uri_of("other")
    editor.start_opening(slow, marked("slow"))
    await blocked("slow")
    assert codes(await editor.open(other, marked("other"))) == ["ACC101"]
    assert editor.published[slow].empty()
    release("slow")
    assert codes(await editor.next_diagnostics(slow)) == ["ACC101"]

    for name in ("other", "slow"):
        rewrite(editor, uri_of(name), marked(f"later_{name}"))
        await editor.next_diagnostics(uri_of(name))
        assert processes_that_saw(f"later_{name}") == processes_that_saw(name)


async def test_the_number_of_processes_is_bounded(editor):
    names = [f"slow{number}" for number in range(MOST_WORKERS)]
    for name in names:
        editor.start_opening(uri_of(name), marked(name))
        await blocked(name)
    editor.start_opening(uri_of("last"), marked("last"))
    with suppress(asyncio.TimeoutError):  # time for a process too many, which no pass relies on
        await asyncio.wait_for(until(lambda: len(workers(editor)) > MOST_WORKERS), 1)
    release(names[1])
    assert codes(await editor.next_diagnostics(uri_of("last"))) == ["ACC101"]
    assert processes_that_saw("last") == processes_that_saw(names[1])
    assert len(workers(editor)) == MOST_WORKERS


async def test_the_lens_and_the_hover_need_no_further_replay(editor, uri):
    await editor.open(uri, marked("once", CORRECT))
    [visit] = Path().glob("once_optimizer.*")
    visit.unlink()
    await editor.open(uri_of("other"), marked("other"))
    assert await editor.lenses(uri)
    assert await editor.hover(uri, 1, 4)
    assert not processes_that_saw("once")


async def test_diagnostics_come_before_the_proof_and_the_fix_only_after_it(editor, uri):
    [found] = await editor.open(uri, marked("unproved"))
    asking = asyncio.create_task(editor.actions(uri, 2, only="quickfix"))
    await blocked("unproved")
    assert not asking.done()
    release("unproved")
    fix, _ = await asking
    assert editor.preview(fix)[uri] == marked("unproved", CORRECT)
    assert list(fix.diagnostics) == [found], "what was published needs no correction"


async def test_a_newer_version_stops_a_proof(editor, uri):
    await editor.open(uri, marked("unproved"))
    asking = asyncio.create_task(editor.actions(uri, 2))
    await blocked("unproved")
    rewrite(editor, uri, marked("quick", UNSCALED))
    assert await asyncio.wait_for(asking, PATIENCE) == []
    assert codes(await editor.next_diagnostics(uri)) == ["ACC201"]
    assert processes_that_saw("unproved") == processes_that_saw("quick")


async def test_a_proof_that_crashes_leaves_the_findings(editor, uri):
    await editor.open(uri, marked("unproved"))
    hovering = asyncio.create_task(editor.hover(uri, 2, 12))
    await blocked("unproved")
    [worker] = processes_that_saw("unproved")
    psutil.Process(worker).kill()
    assert "ACC101" in (await hovering).contents.value
    assert await editor.actions(uri, 2, only="quickfix") == []
    assert editor.published[uri].empty()


async def test_the_hover_says_what_is_in_a_fixs_way(editor, uri):
    text = CLEARS_EARLY.replace("optimizer.zero", "done = optimizer.zero") + "        print(done)\n"
    await editor.open(uri, text)
    assert ", but line 8 reads `done`" in (await editor.hover(uri, 2, 20)).contents.value


async def test_a_busy_process_ends_with_the_server(editor, uri):
    editor.start_opening(uri, marked("slow"))
    await blocked("slow")
    [worker] = map(psutil.Process, workers(editor))
    editor._server.kill()
    with suppress(psutil.NoSuchProcess):
        await until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    await until(lambda: editor.stopped)
