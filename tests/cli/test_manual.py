"""The manual's examples give what it says, and its tables leave nothing out."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest
from commands import UNCLEARED, UNSCALED, accumlint, codes, findings, write

from accumlint import events
from accumlint.cli.check import check
from accumlint.rule_api import Fault, Repair

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page(name))


def test_the_table_of_options_is_complete():
    table = page("command-line").split("## Options of `check`")[1].split("##")[0]
    listed = re.findall(r"`(--[\w-]+)", "".join(re.findall(r"(?m)^\| .*? \| ", table)))
    known = {name for option in check.params for name in (*option.opts, *option.secondary_opts)}
    assert set(listed) == {name for name in known if name.startswith("--")}


def test_the_printed_output():
    write(blocks("command-line", "python")[-1])
    commands = ("check", "check --output-format concise", "show train.py")
    printed = [accumlint(*command.split()).stdout for command in commands]
    assert printed == blocks("command-line", "text")


def test_the_configuration():
    write(blocks("configuration", "toml")[0], "pyproject.toml")
    write(UNCLEARED, "third_party/train.py")
    write(UNSCALED)
    assert set(findings()) == {("train.py", "ACC106"), ("train.py", "ACC201")}
    assert accumlint("check").exit_code == 0


def test_the_roles():
    write(blocks("configuration", "python")[0])
    assert codes() == []
    write(blocks("configuration", "toml")[1], "pyproject.toml")
    assert codes() == ["ACC101"]


def test_the_mistake():
    write('[tool.accumlint]\nfail_on = "error"', "pyproject.toml")
    message = accumlint("check").stderr.replace(str(Path.cwd()), "/project")
    assert [message] == blocks("configuration", "text")


def test_adopting_with_a_baseline():
    write(UNCLEARED)
    write(blocks("ci", "toml")[0], "pyproject.toml")
    commands = [shlex.split(line, comments=True) for line in blocks("ci", "sh")[-1].splitlines()]
    assert [accumlint(*command[1:]).exit_code for command in commands] == [1, 0, 0]


def test_the_python_session():
    [session] = blocks("python-api", "pycon")
    examples = doctest.DocTestParser().get_doctest(session, {}, "python-api.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 6)


def test_the_reference_for_rule_packs_names_what_exists():
    sections = page("python-api").split("### ")
    for kind, fields in re.findall(r"(?m)^\| `(\w+)` \| .* \| (`.*) \|$", sections[2]):
        assert set(re.findall(r"`(\w+)`", fields)) <= fields_of(getattr(events, kind))
    for table, kind in zip(sections[3].split("\n\n")[1:], (Fault, Repair), strict=False):
        listed = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| .*? \| ", table)[1:]))
        assert listed and set(listed) <= fields_of(kind)
    example = DOCS.parent / "examples/rule-pack/lab_rules/unclipped_update.py"
    assert blocks("python-api", "python")[-1] in example.read_text(encoding="utf-8")


def fields_of(kind):
    return set(inspect.signature(kind).parameters)
