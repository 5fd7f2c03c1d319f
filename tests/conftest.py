"""Shared fixtures, the set-up of the test processes, and `--fail-on-skip`."""

import compileall
import os
import sys
from pathlib import Path

import accumlint_rules
import pytest

import accumlint
from accumlint.runner.jobs import prepare_process

# An exception in building a fix must fail a test, and not only cost that fix.
os.environ["ACCUMLINT_STRICT"] = "1"
# The tensors are tiny, and each core has a test process of its own.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# No installation can supply a GPU.
EXCUSED = "needs a CUDA GPU"
FRAMEWORKS_EXTRA = ("accelerate", "deepspeed", "lightning", "transformers")
# All their tests get the `slow` marker. Elsewhere a module or a test sets it for itself.
SLOW_FOLDERS = {
    Path(__file__).with_name(name) for name in ("benchmarks", "generated", "runtime", "server")
}


@pytest.fixture
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR", "ACCUMLINT_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def in_a_fork(monkeypatch):
    import forking  # it imports PyTorch, which most tests do without

    if forking.can_train_in_a_fork():
        monkeypatch.setattr("accumlint.cli.verify_script.run_script", forking.run_forked)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """A file stays in one process, so for a single file none is started."""
    files = {Path(argument.partition("::")[0]) for argument in config.args}
    return 0 if len(files) == 1 and files.pop().is_file() else None


def pytest_sessionstart(session):
    """Without bytecode, each of some hundred subprocesses would compile the engine again."""
    if sys.dont_write_bytecode and not hasattr(session.config, "workerinput"):
        for package in (accumlint, accumlint_rules):
            compileall.compile_dir(Path(package.__file__).parent, quiet=2)


def pytest_collection_finish():
    """Or the garbage collector would walk PyTorch and all the tests, again and again."""
    prepare_process()


def pytest_addoption(parser):
    """A library that is missing must not pass for tested."""
    parser.addoption(
        "--fail-on-skip",
        action="store_true",
        help=f"fail each skipped test, unless it {EXCUSED}",
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip(EXCUSED)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A script that a test runs may import a library that the `dev` extra lacks."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in FRAMEWORKS_EXTRA:
            pytest.skip(f"needs {error.name}: pip install -e '.[frameworks]'")
        raise


def pytest_itemcollected(item):
    if item.path.parent in SLOW_FOLDERS:
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    # pytest files an expected failure under "skipped" too, although it ran.
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("fail_on_skip"):
        _, _, reason = report.longrepr
        if not reason.endswith(EXCUSED):
            report.outcome, report.longrepr = "failed", f"{reason} (--fail-on-skip)"
    return report
