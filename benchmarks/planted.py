"""How many faults accumlint catches when they are planted, one at a time, in public trainers.

A fault is caught if its code is reported more often than in the unedited files, admitted if ACC003
says instead that something was not judged, and otherwise silent. The plants are model-labelled.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from accuracy import LABELLED_CODES, BenchmarkError, program_of
from clones import CloneError, Clones

NOT_JUDGED = "ACC003"
VERDICTS = CAUGHT, ADMITTED, SILENT, CRASH = "caught", "admitted", "silent", "crash"
_COLUMNS = {"repo", "commit", "path", "check", "shape", "code", "edit", "allow", "note"}


class Crash(BenchmarkError):
    pass


@dataclass(frozen=True)
class Trainer:
    """The files that are checked together. `allowed` has the codes of their true faults."""

    repo: str
    commit: str
    files: tuple[str, ...]
    allowed: frozenset[str]

    @property
    def name(self) -> str:
        return f"{self.repo}@{self.commit[:12]}"


@dataclass(frozen=True)
class Plant:
    trainer: Trainer
    path: str
    shape: str
    code: str
    edits: str
    note: str

    @property
    def name(self) -> str:
        return f"{self.code} {self.trainer.name} {self.path}: {self.note}"


@dataclass(frozen=True)
class Outcome:
    plant: Plant
    verdict: str
    unedited: Counter[str]


def read_plants(path: Path) -> list[Plant]:
    def plant(row: dict[str, str]) -> Plant:
        allowed = frozenset(re.findall(r"ACC\d{3}", row["allow"]))
        trainer = Trainer(row["repo"], row["commit"], tuple(sorted(row["check"].split())), allowed)
        return Plant(trainer, row["path"], row["shape"], row["code"], row["edit"], row["note"])

    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        if absent := _COLUMNS - set(rows.fieldnames or ()):
            raise BenchmarkError(f"{path} lacks the columns {', '.join(sorted(absent))}")
        return [plant(row) for row in rows if row["repo"]]


def edited(source: bytes, edits: str) -> bytes:
    """Apply a JSON list of edits, whose lines are all numbered as in the original.

    `["sub", line, old, new]` replaces text. `["drop", first, last]` leaves `pass` for some lines,
    and `["move", first, last, after, indent]` also puts them after another, indented anew.
    """
    lines = dict(enumerate(source.splitlines(), start=1))
    kept, moved = dict(lines), defaultdict(list)
    for edit in json.loads(edits):
        match edit:
            case ["sub", int(row), str(old), str(new)] if old.encode() in kept.get(row, b""):
                kept[row] = kept[row].replace(old.encode(), new.encode(), 1)
                continue
            case ["drop", int(first), int(last)] if 0 < first <= last <= len(lines):
                pass
            case ["move", int(first), int(last), int(after), int(indent)] if (
                0 < first <= last <= len(lines) and after in lines
            ):
                shift = indent - _indent(lines[first])
                for line in (lines[row] for row in range(first, last + 1)):
                    moved[after].append(b" " * (_indent(line) + shift) + line.lstrip(b" "))
            case _:
                raise BenchmarkError(f"the edit {json.dumps(edit)} does not fit the file")
        kept = {row: line for row, line in kept.items() if not first <= row <= last}
        kept[first] = b" " * _indent(lines[first]) + b"pass"
    written = (line for row in lines for line in (kept.get(row), *moved[row]) if line is not None)
    return b"".join(line + b"\n" for line in written)


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" "))


def count_codes(command: list[str], root: Path, trainer: Trainer) -> Counter[str]:
    if absent := [path for path in trainer.files if not (root / path).is_file()]:
        raise BenchmarkError(f"the clone lacks {absent[0]}")
    done = subprocess.run(
        [*command, "--", *trainer.files], cwd=root, capture_output=True, text=True, errors="replace"
    )
    if done.returncode not in (0, 1) or not done.stdout.startswith("["):
        cause = " ".join(done.stderr.split())[-300:]
        raise Crash(f"accumlint failed with status {done.returncode}: {cause}")
    return Counter(item["code"] for item in json.loads(done.stdout))


def try_plant(command: list[str], root: Path, plant: Plant, unedited: Counter[str]) -> str:
    file = (root / plant.path).resolve()
    if not (file.is_relative_to(root.resolve()) and file.is_file()):
        raise BenchmarkError(f"the clone lacks {plant.path}")
    original = file.read_bytes()
    file.write_bytes(edited(original, plant.edits))
    try:
        found = count_codes(command, root, plant.trainer)
    finally:
        file.write_bytes(original)
    if found["ACC001"] > unedited["ACC001"]:
        raise BenchmarkError("the edited file does not parse")
    if found[plant.code] > unedited[plant.code]:
        return CAUGHT
    return ADMITTED if found[NOT_JUDGED] else SILENT


def try_trainer(command: list[str], clones: Clones, plants: list[Plant]) -> list[Outcome]:
    """The whole commit is exported, because accumlint follows a project's imports."""
    trainer, outcomes = plants[0].trainer, []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        try:
            clones.export(trainer.repo, trainer.commit, root)
            unedited = count_codes(command, root, trainer)
        except Crash as error:
            sys.stderr.write(f"crash: {trainer.name}, unedited: {error}\n")
            return [Outcome(plant, CRASH, Counter([NOT_JUDGED])) for plant in plants]
        except (BenchmarkError, CloneError) as error:
            sys.stderr.writelines(f"not scored: {plant.name}: {error}\n" for plant in plants)
            return []
        for plant in plants:
            try:
                outcomes.append(Outcome(plant, try_plant(command, root, plant, unedited), unedited))
            except Crash as error:
                sys.stderr.write(f"crash: {plant.name}: {error}\n")
                outcomes.append(Outcome(plant, CRASH, unedited))
            except (
                BenchmarkError,
                TypeError,
                ValueError,
            ) as error:  # or the edits are no JSON list
                sys.stderr.write(f"not scored: {plant.name}: {error}\n")
    return outcomes


def try_all(command: list[str], clones: Clones, plants: list[Plant], jobs: int) -> list[Outcome]:
    trainers: dict[Trainer, list[Plant]] = defaultdict(list)
    for plant in plants:
        trainers[plant.trainer].append(plant)
    with ThreadPoolExecutor(jobs) as pool:
        parts = pool.map(lambda group: try_trainer(command, clones, group), trainers.values())
        return [outcome for part in parts for outcome in part]


def report(outcomes: list[Outcome]) -> Iterator[str]:
    yield from (f"{o.verdict:12} {o.plant.name}" for o in outcomes if o.verdict != CAUGHT)
    unedited = {outcome.plant.trainer: outcome.unedited for outcome in outcomes}
    false = {t: sorted(LABELLED_CODES & set(found) - t.allowed) for t, found in unedited.items()}
    yield from (f"{'false alarm':12} {code} {t.name}" for t in false for code in false[t])

    shapes: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        shapes[outcome.plant.shape][outcome.verdict] += 1
    yield from ("", "shape       plants  caught  admitted  silent  crash  share caught")
    for shape, tally in (*sorted(shapes.items()), ("all", sum(shapes.values(), Counter()))):
        caught, admitted, silent, crash = (tally[verdict] for verdict in VERDICTS)
        share = f"{caught / tally.total():.0%}" if tally else "-"
        counts = f"{tally.total():6}  {caught:6}  {admitted:8}  {silent:6}  {crash:5}"
        yield f"{shape:10}  {counts}  {share:>12}"
    doubted = sum(NOT_JUDGED in found for found in unedited.values())
    yield ""
    yield (
        f"Unedited trainers: {len(unedited)}. With a false alarm: {sum(map(bool, false.values()))}."
        f" Not judged in full: {doubted}."
    )


def check_command(program: list[str]) -> list[str]:
    """A release without ACC003 refuses to select it, and can still be measured."""
    rules = subprocess.run([*program, "explain"], capture_output=True, text=True, errors="replace")
    selection = [f"--extend-select={NOT_JUDGED}"] if NOT_JUDGED in rules.stdout else []
    if not selection:
        sys.stderr.write(f"note: this accumlint has no {NOT_JUDGED}, so every miss is silent\n")
    return [*program, "check", "--isolated", "--no-cache", "--output-format", "json", *selection]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    default_plants = Path(__file__).with_name("plants.tsv")
    parser.add_argument("--plants", type=Path, default=default_plants, help="the plants to use")
    parser.add_argument("--clones", type=Path, required=True, help="holds clones named OWNER+NAME")
    parser.add_argument("--fetch", action="store_true", help="fetch the commits that it lacks")
    parser.add_argument("--remote", default="https://github.com", help="where --fetch looks")
    parser.add_argument("--program", help="the accumlint command; default: this Python's")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="trainers at a time")
    return parser


def main() -> int:
    options = _parser().parse_args()
    try:
        plants = read_plants(options.plants)
        clones = Clones(options.clones, options.remote if options.fetch else None)
        command = check_command(program_of(options.program))
        outcomes = try_all(command, clones, plants, max(options.jobs, 1))
    except (BenchmarkError, OSError, UnicodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(*report(outcomes), f"Scored {len(outcomes)} of {len(plants)} plants.", sep="\n")
    return int(len(outcomes) < len(plants) or any(o.verdict == CRASH for o in outcomes))


if __name__ == "__main__":
    sys.exit(main())
