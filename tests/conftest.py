"""`--fail-on-skip`, so that a library which failed to install cannot pass for a tested one."""

import pytest

# No installation can supply a GPU.
EXCUSED = "needs a CUDA GPU"


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip",
        action="store_true",
        help=f"fail each skipped test, unless it {EXCUSED}",
    )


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
