"""Shared fixtures, and `--fail-on-skip`: a library that is missing must not pass for tested."""

import os
from pathlib import Path

import pytest

# An exception in building a fix must fail a test, and not only cost that fix.
os.environ["ACCUMLINT_STRICT"] = "1"

# No installation can supply a GPU.
EXCUSED = "needs a CUDA GPU"
# All their tests get the `slow` marker. Elsewhere a module or a test sets it for itself.
SLOW_FOLDERS = {
    Path(__file__).with_name(name) for name in ("benchmarks", "generated", "runtime", "server")
}


@pytest.fixture
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR", "ACCUMLINT_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)


def pytest_addoption(parser):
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
