"""The server outlives whatever happens to an analysis, and nothing outlives the server."""

import asyncio
import os
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

from accumlint.server.dispatcher import Dispatcher

from .editor import PATIENCE, codes, span, until
from .samples import CLEARS_EARLY

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The inputs that are known to crash the real parser are refused before they reach it.
FRAGILE_PARSER = """\
import os, signal, libcst
parse = libcst.parse_module
def parse_module(text):
    if "CRASH" in text:
        os.kill(os.getpid(), signal.SIGKILL)
    if "RAISE" in text:
        raise LookupError("no such node")
    print("noise", flush=True)
    return parse(text)
libcst.parse_module = parse_module
"""
FAILING_OVERVIEW = """\
from accumlint.checker import overview
def overview_of(analysis):
    raise LookupError("no overview")
overview.overview_of = overview_of
"""


def process_of(editor):
    return psutil.Process(editor._server.pid)


async def test_a_crash_and_an_exception_are_shown_and_survived(launch, uri, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FRAGILE_PARSER)
    editor = await launch(env={**os.environ, "PYTHONPATH": str(tmp_path)})

    [trouble] = await editor.open(uri, f"CRASH\n{CLEARS_EARLY}")
    assert trouble.message == "not checked: the analysis crashed"
    assert await editor.actions(uri, 3) == []

    editor.type(uri, span(0, 0, 0, 5), "RAISE")
    [trouble] = await editor.next_diagnostics(uri)
    assert trouble.message == "not checked: internal error: LookupError('no such node')"
    assert "Traceback" in editor.log_messages[-1].message

    editor.type(uri, span(0, 0, 0, 5), "")
    assert codes(await editor.next_diagnostics(uri)) == ["ACC101"]


async def test_findings_do_not_fail_with_the_lenses(launch, uri, tmp_path, capsys):
    (tmp_path / "sitecustomize.py").write_text(FAILING_OVERVIEW)
    editor = await launch(env={**os.environ, "PYTHONPATH": str(tmp_path)}, cwd=tmp_path)
    assert codes(await editor.open(uri, CLEARS_EARLY)) == ["ACC101"]
    assert await editor.lenses(uri) == {}
    await until(lambda: "no overview" in capsys.readouterr().err)
    assert "ACC101" in (await editor.hover(uri, 2, 12)).contents.value
    assert editor.published[uri].empty()


async def test_code_too_deep_for_the_parser(editor, uri):
    [found] = await editor.open(uri, f"{CLEARS_EARLY}x = {'1+' * 300_000}1\n")
    assert found.message.startswith("not checked")


async def test_one_warm_process_parses_and_it_is_not_the_server(launch, uri):
    editor = await launch()
    await editor.open(uri, CLEARS_EARLY)
    [worker] = process_of(editor).children()
    editor.type(uri, span(0, 0), "\n")
    await editor.next_diagnostics(uri)
    assert await editor.lenses(uri)
    assert process_of(editor).children() == [worker]
    assert any("libcst" in part.path for part in worker.memory_maps())
    assert not any("libcst" in part.path for part in process_of(editor).memory_maps())


async def test_no_module_of_the_users_project_is_run(launch, uri, tmp_path):
    for name in ("random", "signal", "pickle", "asyncio", "libcst", "accumlint"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the project was imported')")
    editor = await launch(root=tmp_path, cwd=tmp_path)
    assert codes(await editor.open(uri, CLEARS_EARLY)) == ["ACC101"]


@pytest.mark.parametrize(("ending", "status"), [("shutdown", 0), ("exit", 1), ("hang up", 1)])
async def test_both_processes_end(launch, uri, ending, status):
    editor = await launch()
    await editor.open(uri, CLEARS_EARLY)
    [worker] = process_of(editor).children()
    if ending == "shutdown":
        await editor.shutdown_async(None)
    if ending == "hang up":
        editor._server.stdin.close()
    else:
        editor.exit(None)
    assert await asyncio.wait_for(editor._server.wait(), PATIENCE) == status
    # Without a shutdown it leaves on its own, and a container may have no one to reap it.
    with suppress(psutil.NoSuchProcess):
        await until(lambda: worker.status() == psutil.STATUS_ZOMBIE)


async def test_a_job_that_hangs_is_ended():
    earlier = set(psutil.Process().children())
    outcome = await Dispatcher(bool, time_limit=0.5).run("key", partial(time.sleep, 600))
    assert str(outcome) == "the analysis took more than 0.5 seconds"
    assert set(psutil.Process().children()) <= earlier


async def test_a_cancelled_job_does_not_hand_its_answer_to_the_next():
    dispatcher = Dispatcher(bool)
    first = asyncio.create_task(dispatcher.run("key", partial(str, "first")))
    await asyncio.sleep(0)
    first.cancel()
    assert await dispatcher.run("key", partial(str, "second")) == "second"
    await dispatcher.stop()
