"""Precision and recall of accumlint on labelled public files. docs/accuracy.md has the method."""

import argparse
import csv
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from clones import CloneError, Clones

# The rules that the labelling looked for. The labels say nothing of the others.
_NUMBERS = "101 102 103 104 105 201 202 301 302 303 304 401 402 403 501 502 601 602 603 701"
LABELLED_CODES = frozenset(f"ACC{number}" for number in _NUMBERS.split())
HIT, MISSED, FALSE_ALARM = "hit", "missed", "false alarm"


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class LabelledFile:
    repo: str
    commit: str
    path: str
    expected: frozenset[str]
    allowed: frozenset[str]

    @property
    def name(self) -> str:
        return f"{self.repo}@{self.commit[:12]} {self.path}"

    def verdict(self, code: str) -> str:
        """What it means that `code` is reported in this file."""
        if code not in LABELLED_CODES:
            return "not labelled"
        return HIT if code in self.expected else "allowed" if code in self.allowed else FALSE_ALARM


@dataclass(frozen=True, order=True)
class Finding:
    code: str
    place: str
    message: str


# By the name of the labelled file. A file that could not be checked is absent.
Findings = dict[str, list[Finding]]


def read_labels(path: Path) -> list[LabelledFile]:
    def codes(text: str) -> frozenset[str]:
        return frozenset(re.findall(r"ACC\d{3}", text))

    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        if absent := {"repo", "commit", "path", "expect", "allow"} - set(rows.fieldnames or ()):
            raise BenchmarkError(f"{path} lacks the columns {', '.join(sorted(absent))}")
        return [
            LabelledFile(r["repo"], r["commit"], r["path"], codes(r["expect"]), codes(r["allow"]))
            for r in rows
        ]


def lint(program: list[str], root: Path, path: str) -> list[Finding]:
    if not (root / path).is_file():
        raise BenchmarkError("the clone lacks this file")
    command = [*program, "check", "--isolated", "--no-cache", "--output-format", "json", "--", path]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    # After an internal error the list is empty, which must not pass for a clean file.
    if done.returncode not in (0, 1) or not done.stdout.startswith("["):
        cause = " ".join(done.stderr.split())[-300:]
        raise BenchmarkError(f"accumlint failed with status {done.returncode}: {cause}")
    findings = []
    for item in json.loads(done.stdout):
        cell = f"cell {item['cell']} " if item["cell"] else ""
        place = f"{cell}line {item['location']['row']}"
        findings.append(Finding(item["code"], place, item["message"]))
    return findings


def lint_commit(program: list[str], clones: Clones, files: list[LabelledFile]) -> Findings:
    """The whole commit is exported, because accumlint follows a project's imports."""
    findings: Findings = {}
    with tempfile.TemporaryDirectory() as root:
        try:
            clones.export(files[0].repo, files[0].commit, Path(root))
        except CloneError as error:
            sys.stderr.writelines(f"not scored: {file.name}: {error}\n" for file in files)
            return findings
        for file in files:
            try:
                findings[file.name] = lint(program, Path(root), file.path)
            except BenchmarkError as error:
                sys.stderr.write(f"not scored: {file.name}: {error}\n")
    return findings


def lint_all(program: list[str], clones: Clones, labels: list[LabelledFile], jobs: int) -> Findings:
    commits: dict[tuple[str, str], list[LabelledFile]] = defaultdict(list)
    for file in labels:
        commits[file.repo, file.commit].append(file)
    with ThreadPoolExecutor(jobs) as pool:
        parts = pool.map(lambda files: lint_commit(program, clones, files), commits.values())
        return {name: found for part in parts for name, found in part.items()}


def save(findings: Findings, path: Path) -> None:
    plain = {name: [asdict(finding) for finding in found] for name, found in findings.items()}
    path.write_text(json.dumps(plain, indent=1) + "\n", encoding="utf-8")


def load(path: Path) -> Findings:
    try:
        plain = json.loads(path.read_bytes())
        return {name: [Finding(**item) for item in found] for name, found in plain.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise BenchmarkError(f"{path} was not written by --save") from error


def verdicts(labels: list[LabelledFile], findings: Findings) -> Iterator[tuple[str, str, str]]:
    """The verdict, the code and the file's name, once per file and code."""
    for file in labels:
        if file.name in findings:
            reported = {finding.code for finding in findings[file.name]}
            for code in sorted(reported | (file.expected & LABELLED_CODES)):
                yield file.verdict(code) if code in reported else MISSED, code, file.name


def score_table(labels: list[LabelledFile], findings: Findings) -> Iterator[str]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for verdict, code, _ in verdicts(labels, findings):
        if verdict in (HIT, MISSED, FALSE_ALARM):
            tallies[code][verdict] += 1
    yield "rule    hits  missed  false alarms  precision  recall"
    total: Counter[str] = sum(tallies.values(), Counter())
    for rule, tally in (*sorted(tallies.items()), ("all", total)):
        hits, missed, false = tally[HIT], tally[MISSED], tally[FALSE_ALARM]
        precision, recall = _share(hits, hits + false), _share(hits, hits + missed)
        yield f"{rule:6}  {hits:4}  {missed:6}  {false:12}  {precision:>9}  {recall:>6}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def changes(labels: list[LabelledFile], old: Findings, new: Findings) -> Iterator[str]:
    """A finding is known by its code and place, so that a reworded message is no change."""
    for file in labels:
        if file.name not in old or file.name not in new:
            if file.name in old or file.name in new:
                run = "old" if file.name in old else "new"
                yield f"? {file.name}: scored only in the {run} run"
            continue
        for sign, these, others in (("-", old, new), ("+", new, old)):
            known = {(finding.code, finding.place) for finding in others[file.name]}
            for finding in sorted(these[file.name]):
                if (finding.code, finding.place) not in known:
                    what = f"{finding.code} ({file.verdict(finding.code)})"
                    yield f"{sign} {what} {file.name} {finding.place}: {finding.message}"


def program_of(command: str | None) -> list[str]:
    if not command:
        return [sys.executable, "-I", "-m", "accumlint"]
    name, *arguments = shlex.split(command)
    # The program runs in the exported commit, where a relative path would mean another file.
    return [str(Path(name).absolute()) if os.sep in name else name, *arguments]


def run_measure(options: argparse.Namespace, labels: list[LabelledFile]) -> int:
    program = program_of(options.program)
    clones = Clones(options.clones, options.remote if options.fetch else None)
    findings = lint_all(program, clones, labels, max(options.jobs, 1))
    _print(
        f"{verdict:12} {code} {name}"
        for verdict, code, name in verdicts(labels, findings)
        if verdict not in (HIT, "allowed")
    )
    _print(["", *score_table(labels, findings), ""])
    print(f"Scored {len(findings)} of {len(labels)} files.")
    if options.save:
        save(findings, options.save)
    return int(len(findings) < len(labels))


def run_compare(options: argparse.Namespace, labels: list[LabelledFile]) -> int:
    old, new = load(options.old), load(options.new)
    changed = list(changes(labels, old, new))
    _print(changed or ["No finding changed."])
    in_both = [file for file in labels if file.name in old and file.name in new]
    (heading, *_, before), (*_, after) = score_table(in_both, old), score_table(in_both, new)
    _print(["", heading.replace("rule", "run "), f"old{before[3:]}", f"new{after[3:]}"])
    return int(bool(changed))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    default_labels = Path(__file__).with_name("labels.tsv")
    shared.add_argument("--labels", type=Path, default=default_labels, help="the labels to use")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    measure = commands.add_parser(
        "measure", parents=[shared], help="check the files and score them"
    )
    measure.set_defaults(run=run_measure)
    measure.add_argument("--clones", type=Path, required=True, help="holds clones named OWNER+NAME")
    measure.add_argument("--fetch", action="store_true", help="fetch the commits that it lacks")
    measure.add_argument("--remote", default="https://github.com", help="where --fetch looks")
    measure.add_argument("--program", help="the accumlint command; default: this Python's")
    measure.add_argument("--save", type=Path, help="write the findings here, for compare")
    measure.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="commits at a time")

    compare = commands.add_parser(
        "compare", parents=[shared], help="show what changed between runs"
    )
    compare.set_defaults(run=run_compare)
    compare.add_argument("old", type=Path)
    compare.add_argument("new", type=Path)
    return parser


def main() -> int:
    options = _parser().parse_args()
    try:
        return int(options.run(options, read_labels(options.labels)))
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
