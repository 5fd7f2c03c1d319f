"""Going by stat data spares the reading of files, and hides no change."""

import os
import time
from pathlib import Path

import pytest
from commands import UNCLEARED, write

from accumlint import check_paths
from accumlint.runner import batch, cache, cache_folder, dependencies, index
from accumlint.text import reading

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

HOUR = 3600 * 10**9
STEPS = b"def learn(loss, optimizer):\n    loss.backward()\n    optimizer.step()\n"
CALLER = b"from steps import learn\nfor x in loader:\n    learn(model(x), optimizer)\n"


def blank(content):
    return b"#" * len(content)


def found(path="."):
    return [f.code for result in check_paths([path], cache=True) for f in result.findings]


@pytest.fixture(autouse=True)
def index_for_any_run(monkeypatch):
    monkeypatch.setattr(batch, "FILES_WORTH_AN_INDEX", 1)


@pytest.fixture
def settled(monkeypatch):
    """Real times, which count as old at once."""
    monkeypatch.setattr(index, "SETTLING_NANOSECONDS", -HOUR)


@pytest.fixture
def stop_clock(monkeypatch):
    """As on a file system whose tick is so long that all writes of a test get the same time."""
    return lambda moment: monkeypatch.setattr(index, "times_of", lambda _: (moment, moment))


@pytest.fixture
def reads(monkeypatch):
    names = []

    def spy(read):
        return lambda path, *a, **kw: names.append(Path(path).name) or read(path, *a, **kw)

    monkeypatch.setattr(reading, "read_bytes", spy(reading.read_bytes))
    monkeypatch.setattr(dependencies, "open", spy(open), raising=False)
    return names


def project_with(caller):
    for content, name in [(b"", "pyproject.toml"), (STEPS, "steps.py"), (caller, "loop.py")]:
        os.utime(write(content, name), (0, 0))


@pytest.mark.usefixtures("settled")
def test_a_warm_run_reads_only_the_files_that_train(reads):
    project_with(blank(CALLER))
    assert found() == []
    assert reads.count("loop.py") == 2, "for the filter, and for the search's digest"
    reads.clear()
    assert (found(), reads) == ([], ["steps.py"])


@pytest.mark.parametrize(
    ("age", "expected"), [(10**9, ["ACC102"]), (HOUR, [])], ids=["fresh", "old, so trusted"]
)
def test_a_second_write_within_one_tick_is_seen_by_the_filter(
    stop_clock, monkeypatch, age, expected
):
    write(blank(UNCLEARED))
    stop_clock(moment := time.time_ns() - age)
    monkeypatch.setattr(cache_folder.CacheFolder, "now", lambda _: moment + age)
    assert found() == []
    write(UNCLEARED)
    assert found() == expected


def test_a_time_that_was_fresh_when_it_was_seen_is_not_trusted_later(stop_clock, monkeypatch):
    stop_clock(time.time_ns() + HOUR // 2)
    project_with(blank(CALLER))
    write(blank(UNCLEARED))
    assert found() == []
    project_with(CALLER)
    write(UNCLEARED)
    monkeypatch.setattr(index, "SETTLING_NANOSECONDS", -HOUR)
    assert found("steps.py") == found("train.py") == ["ACC102"]


def test_freshness_goes_by_the_file_systems_clock_if_that_lags(stop_clock, monkeypatch):
    stop_clock(moment := time.time_ns() - HOUR)
    monkeypatch.setattr(cache_folder.CacheFolder, "now", lambda _: moment)
    write(blank(UNCLEARED))
    assert found() == []
    write(UNCLEARED)
    assert found() == ["ACC102"]


@pytest.mark.usefixtures("settled")
def test_a_change_that_keeps_the_size_and_the_modification_time_is_seen():
    project_with(blank(CALLER))
    assert found("steps.py") == []
    before = Path("loop.py").stat().st_ctime_ns
    while Path("loop.py").stat().st_ctime_ns == before:
        project_with(CALLER)
    assert found("steps.py") == ["ACC102"]


@pytest.mark.usefixtures("settled")
def test_a_file_that_was_held_back_passes_once_its_calls_have_roles():
    write(UNCLEARED.replace(b".backward", b".derive").replace(b"optimizer", b"solver"))
    [result] = check_paths(["."], cache=True)
    assert not result.source.text
    write('roles = { backward = ["derive"], step = ["solver.step"] }', "accumlint.toml")
    [result] = check_paths(["."], cache=True)
    assert result.report.loops == 1


@pytest.mark.usefixtures("settled")
def test_a_file_that_cannot_be_decoded_is_reported_each_time():
    write(UNCLEARED.decode().encode("utf-16"))
    assert found() == found() == ["ACC001"]


@pytest.mark.usefixtures("settled")
def test_a_change_in_accumlints_code_drops_the_index(monkeypatch, reads):
    write("y = 1")
    assert found() == found() == []
    assert reads == ["train.py"]
    monkeypatch.setattr(cache, "code_digest", lambda: b"other code")
    found()
    assert reads == ["train.py"] * 2
