"""The formats for CI services: GitHub's annotations, GitLab's code quality report and SARIF."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from commands import BOTH, CORRECT, UNCLEARED, UNSCALED, accumlint, notebook_of, write

from accumlint.config.catalogue import rules
from accumlint.reports import FORMATS
from accumlint.reports.results import FileResult
from accumlint.text.findings import Edit, Span
from accumlint.text.source import Source

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

# Microsoft, which edits the standard, ships its schema in no Python package. Nothing is installed.
SCHEMA_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
SCHEMA_FILE = "package/lib/schemas/sarif-2.1.0-rtm.5.json"
ODD_NAME = "::a, 100%: é#?\n##[b].py"


@pytest.fixture(scope="module")
def validate(tmp_path_factory):
    npm = shutil.which("npm") or pytest.skip("needs npm")
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run([npm, "pack", "--silent", SCHEMA_PACKAGE], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        schema = json.load(package.extractfile(SCHEMA_FILE))
    return jsonschema.validators.validator_for(schema)(schema).validate


@pytest.fixture
def sarif(validate):
    def run(*arguments):
        log = json.loads(accumlint("check", "--output-format", "sarif", *arguments).stdout)
        validate(log)
        return log["runs"][0]

    return run


def annotations(*arguments):
    lines = accumlint("check", "--output-format", "github", *arguments).stdout.splitlines()
    parsed = []
    for line in lines:
        level, listed, message = re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line).groups()
        properties = dict(pair.split("=", 1) for pair in listed.split(","))
        decoded = {key: unquote(value) for key, value in properties.items()}
        parsed.append({"level": level, **decoded, "message": unquote(message)})
    return parsed


def code_quality(*arguments):
    return json.loads(accumlint("check", "--output-format", "gitlab", *arguments).stdout)


def physical(item):
    return item["locations"][0]["physicalLocation"]


def test_an_annotation_counts_its_path_from_the_repository(monkeypatch):
    write("", ".git/HEAD")
    write(UNSCALED, "src/train.py")
    monkeypatch.chdir("src")
    [annotation] = annotations()
    first, related, remedy = annotation.pop("message").splitlines()
    assert annotation == {
        "level": "warning",
        "title": "accumlint (ACC201)",
        "file": "src/train.py",
        "line": "4",
        "endLine": "4",
        "col": "9",
        "endColumn": "24",
    }
    assert first.startswith("train.py:4:9: ACC201 `loss.backward()`")
    assert (related[:14], remedy[:5]) == ("train.py:5:12:", "help:")


def test_an_annotation_over_several_lines_has_no_columns():
    write(UNSCALED.replace(b"backward()", b"backward(\n)"))
    [annotation] = annotations()
    assert (annotation["line"], annotation["endLine"], "col" in annotation) == ("4", "5", False)


def test_a_file_name_is_never_a_workflow_command():
    write(BOTH, ODD_NAME)
    assert {each["file"] for each in annotations()} == {ODD_NAME.replace("\n", "\\n")}
    remarks = accumlint("check", "--output-format", "github", "--fix").stderr
    assert "fixed[ACC102]" in remarks
    assert not re.search(r"(?m)^\s*::|##\[", remarks)


def test_a_notebook_is_marked_on_the_line_of_its_json(sarif):
    path = write(notebook_of(b"import os", BOTH), "train.ipynb")
    lines = path.read_text().splitlines()
    annotation, item = annotations()[0], sarif()["results"][0]
    assert "loss.backward()" in lines[int(annotation["line"]) - 1]
    row = int(annotation["line"])
    assert physical(item)["region"] == {"startLine": row, "endLine": row}
    assert item["message"]["text"].startswith("In cell 2, line 4: ")
    assert "fixes" not in item
    entry = code_quality()[0]
    assert entry["location"]["lines"] == {"begin": row, "end": row}
    assert entry["description"].startswith("ACC102: In cell 2, line 4: ")


def test_gitlab_gets_the_keys_that_it_requires_and_paths_from_the_repository(monkeypatch):
    write("", ".git/HEAD")
    write(BOTH, "src/train.py")
    monkeypatch.chdir("src")
    error, warning = code_quality("./train.py")
    assert (error["check_name"], error["severity"]) == ("ACC102", "major")
    assert re.fullmatch(r"ACC201: `loss.backward\(\)` .+\. Help: .+", warning.pop("description"))
    assert re.fullmatch(r"[0-9a-f]{32}:1", warning.pop("fingerprint"))
    assert warning == {
        "check_name": "ACC201",
        "severity": "minor",
        "location": {"path": "src/train.py", "lines": {"begin": 4, "end": 4}},
    }
    assert code_quality("--select", "ACC5") == []


def test_gitlab_keeps_one_entry_for_a_fingerprint_so_no_two_are_equal():
    for name in (ODD_NAME, "copy.py", "stray\udcff.py"):
        write(UNSCALED + UNSCALED, name)
    entries = code_quality()
    assert len({entry["fingerprint"] for entry in entries}) == len(entries) == 6
    paths = {entry["location"]["path"] for entry in entries}
    assert paths == {ODD_NAME, "copy.py", "stray\\udcff.py"}


def test_the_schema_can_reject_a_log(validate):
    with pytest.raises(jsonschema.ValidationError, match="'driver' is a required property"):
        validate({"version": "2.1.0", "runs": [{"tool": {}}]})


def test_a_clean_run_is_a_valid_log(sarif):
    write(CORRECT)
    run = sarif()
    assert (run["results"], run["invocations"][0]["executionSuccessful"]) == ([], True)


def test_sarif_has_rule_help_related_locations_and_odd_files(sarif):
    write(BOTH, ODD_NAME)
    write(b"{", "broken.ipynb")
    run = sarif()
    described = run["tool"]["driver"]["rules"]
    pages = {rule.code: rule.page for rule in rules()}
    for item in run["results"]:
        assert described[item["ruleIndex"]]["help"]["markdown"] == pages[item["ruleId"]]
    levels = [(item["ruleId"], item["level"]) for item in run["results"]]
    assert levels == [("ACC102", "error"), ("ACC201", "warning"), ("ACC001", "error")]
    uri = physical(run["results"][0])["artifactLocation"]["uri"]
    assert (unquote(uri), re.fullmatch(r"[\w%.]+", uri, re.ASCII)[0]) == (ODD_NAME, uri)
    [related] = run["results"][1]["relatedLocations"]
    assert related["physicalLocation"]["region"]["startLine"] == 5


def test_a_sarif_fix_gives_what_fix_gives(sarif):
    path = write(UNCLEARED)
    [item], source = sarif()["results"], Source(path.read_text())

    def offset(region, end):
        return source.line_starts[region[f"{end}Line"] - 1] + region[f"{end}Column"] - 1

    edits = [
        Edit(
            Span(offset(each["deletedRegion"], "start"), offset(each["deletedRegion"], "end")),
            each["insertedContent"]["text"],
        )
        for each in item["fixes"][0]["artifactChanges"][0]["replacements"]
    ]
    assert source.edited(edits).encode() == CORRECT


def test_source_text_is_no_placeholder_or_link_in_sarif(sarif):
    write(UNCLEARED.replace(b"backward()", b"backward(g[0](1), {0})"))
    assert "g[0\\](1), {{0}}" in sarif()["results"][0]["message"]["text"]


def test_fingerprints_differ_and_survive_moved_lines(sarif):
    def fingerprints():
        return [item["partialFingerprints"]["accumlint/v1"] for item in sarif()["results"]]

    twice = BOTH + BOTH.partition(b"\n")[2].replace(b"optimizer", b"other_optimizer")
    write(twice)
    before = fingerprints()
    write(b"import os\n\n" + twice.replace(b"    ", b"  "))
    assert fingerprints() == before
    assert len(set(before)) == len(before) > 2


def test_a_file_that_could_not_be_checked_shows_in_each_format(validate):
    failed = [FileResult(Path("a.py"), error="it died")]
    assert FORMATS["github"].render(failed) == "::error title=accumlint,file=a.py::a.py: it died\n"
    validate(log := json.loads(FORMATS["sarif"].render(failed)))
    [invocation] = log["runs"][0]["invocations"]
    assert invocation["executionSuccessful"], "GitHub would reject the other files' results too"
    assert invocation["toolExecutionNotifications"][0]["message"] == {"text": "it died"}
    [entry] = json.loads(FORMATS["gitlab"].render(failed))
    assert (entry["description"], entry["severity"]) == ("it died", "critical")
    assert entry["location"] == {"path": "a.py", "lines": {"begin": 1}}
