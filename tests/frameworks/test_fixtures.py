"""The real linter and fixer, judged by the real libraries."""

from functools import cache

import pytest

from accumlint.checker.linter import check_source, fix_source
from accumlint.config.context import Context

from .declarations import read_fixtures
from .expectations import differences, intended_run
from .libraries import LIBRARIES, run_loops

pytestmark = pytest.mark.slow

FIXTURES = {fixture.name: fixture for fixture in read_fixtures()}
CORRECT = [name for name, fixture in FIXTURES.items() if not fixture.expected_findings]
FAULTY = [name for name in FIXTURES if name not in CORRECT]
FIXABLE = [name for name in FAULTY if FIXTURES[name].has_fix]


def where_installed(names):
    def needs(library):
        reason = f"needs {library.package}: pip install -e '.[{library.extra}]'"
        return pytest.mark.skipif(not library.is_installed, reason=reason)

    return [pytest.param(name, marks=needs(FIXTURES[name].library)) for name in names]


@cache
def fixed(name):
    return fix_source(FIXTURES[name].source, Context(FIXTURES[name].codes), unsafe=True)


@pytest.fixture(scope="module")
def updates_by_rank(tmp_path_factory):
    @cache
    def runs_on(library_name):
        library = LIBRARIES[library_name]
        names = [name for name in FIXTURES if FIXTURES[name].library is library]
        sources = {name: FIXTURES[name].source for name in names}
        sources |= {f"{name}_fixed": fixed(name).source for name in names if name in FIXABLE}
        return run_loops(library, sources, tmp_path_factory.mktemp(library_name))

    def of(name, *, once_fixed=False):
        runs = runs_on(FIXTURES[name].library.name)[f"{name}_fixed" if once_fixed else name]
        for run in runs:
            assert "traceback" not in run, run["traceback"]
        return [run["updates"] for run in runs]

    return of


@pytest.mark.parametrize("name", FIXTURES)
def test_the_findings_are_the_declared_ones(name):
    fixture = FIXTURES[name]
    report = check_source(fixture.source, Context(fixture.codes))
    assert sorted(finding.code for finding in report.findings) == fixture.expected_findings
    # Silence about a loop that was not read would prove nothing.
    assert report.loops and not report.unread


@pytest.mark.parametrize("name", FAULTY)
def test_fixing_leaves_only_what_has_no_fix(name):
    fixture, result = FIXTURES[name], fixed(name)
    if fixture.has_fix:
        assert sorted(finding.code for finding in result.applied) == fixture.expected_findings
        assert result.report.findings == ()
    else:
        assert result.source == fixture.source


@pytest.mark.parametrize("name", where_installed(CORRECT))
def test_a_correct_loop_trains_as_intended(name, updates_by_rank):
    for updates in updates_by_rank(name):
        assert differences(updates, intended_run(**FIXTURES[name].intended)) == {}


@pytest.mark.parametrize("name", where_installed(FAULTY))
def test_a_faulty_loop_goes_wrong_as_declared(name, updates_by_rank):
    fixture, updates = FIXTURES[name], updates_by_rank(name)[0]
    assert differences(updates, intended_run(**fixture.intended))
    assert fixture.as_written, "a faulty fixture declares AS_WRITTEN"
    assert differences(updates, fixture.as_written) == {}


@pytest.mark.parametrize("name", where_installed(FIXABLE))
def test_a_fixed_loop_trains_as_intended(name, updates_by_rank):
    for updates in updates_by_rank(name, once_fixed=True):
        assert differences(updates, intended_run(**FIXTURES[name].intended)) == {}
