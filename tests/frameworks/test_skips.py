"""`--fail-on-skip`, tried on a suite of one test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CONFTEST = Path(__file__).parents[1] / "conftest.py"
SUITE = """\
import pytest
{}
def test_it():
    assert False
"""
FAIL_ON_SKIP = ["--fail-on-skip"]


@pytest.mark.parametrize(
    ("line", "options", "outcome"),
    [
        ("@pytest.mark.skip(reason='needs mxnet')", [], "1 skipped"),
        ("@pytest.mark.skip(reason='needs mxnet')", FAIL_ON_SKIP, "1 error"),
        ("pytest.importorskip('no_such_library')", FAIL_ON_SKIP, "1 error"),
        ("@pytest.mark.skip(reason='needs a CUDA GPU')", FAIL_ON_SKIP, "1 skipped"),
        ("@pytest.mark.xfail", FAIL_ON_SKIP, "1 xfailed"),
    ],
    ids=["without the option", "a test", "a whole module", "no GPU", "an expected failure"],
)
def test_which_skips_fail(line, options, outcome, tmp_path):
    shutil.copy(CONFTEST, tmp_path)
    (tmp_path / "test_suite.py").write_text(SUITE.format(line))
    command = [sys.executable, "-m", "pytest", "--quiet", *options]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(outcome), done.stdout
    assert bool(done.returncode) == ("error" in outcome)
