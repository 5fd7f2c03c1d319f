"""accumlint's time against Ruff's, a bare parse and another version's. See docs/speed.md."""

import argparse
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import libcst
from accuracy import BenchmarkError, program_of, read_labels
from clones import CloneError, Clones
from lsp_client import Client
from planted import NOT_JUDGED, read_plants

PROGRAMS = Path(sys.executable).parent
THIS_VERSION = [str(PROGRAMS / "accumlint")]
OUT_OF_FUEL = b"too large to replay"
# Longer than the pause that the server waits for while the user types.
SECONDS_BETWEEN_EDITS = 0.5
BARE_PARSE = "import sys, libcst; libcst.parse_module(open(sys.argv[1], 'rb').read())"
LOOP = """\
def train_{number}(model, loader, optimizer, args):
    for i, (x, y) in enumerate(loader):
        loss = criterion(model(x), y)
{extra}        (loss / args.accum).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
            optimizer.zero_grad()
"""
CLEARS_EARLY = """\
def train_{number}(model, loader, optimizer, args):
    for i, (x, y) in enumerate(loader):
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        (loss / args.accum).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
"""


@dataclass(frozen=True)
class Cost:
    """Seconds. `cpu` is the user and system time of a process and its children."""

    wall: float
    cpu: float
    output: bytes


class Bench:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self.scratch, self.options = scratch, options
        self.megabytes = 0.0
        self._environment = {**os.environ, "ACCUMLINT_CACHE_DIR": str(scratch / "cache")}
        # An installed package has its bytecode, so a checkout must not be compiled in each run.
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self._start_ups: dict[tuple[str, ...], float] = {}

    def start(self, command: Sequence[str | Path], **how: Any) -> subprocess.Popen[bytes]:
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, env=self._environment, **quiet, **how)

    def finish(self, process: subprocess.Popen[bytes]) -> tuple[float, bytes]:
        """Its CPU time and its output."""
        with process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            raise BenchmarkError(f"failed: {' '.join(map(str, process.args[:8]))}")
        if process.args[0] is THIS_VERSION[0]:
            unit = 1024**2 if sys.platform == "darwin" else 1024
            self.megabytes = max(self.megabytes, usage.ru_maxrss / unit)
        return usage.ru_utime + usage.ru_stime, output

    def run(
        self, *command: str | Path, before: Callable[[], object] = lambda: None, **how: Any
    ) -> Cost:
        """The best times of a command."""
        costs = []
        for _ in range(self.options.repeats):
            before()
            started = time.perf_counter()
            cpu, output = self.finish(self.start(command, **how))
            costs.append(Cost(time.perf_counter() - started, cpu, output))
        return Cost(min(c.wall for c in costs), min(c.cpu for c in costs), costs[-1].output)

    def check(self, *arguments: str | Path, program: list[str] = THIS_VERSION, **how: Any) -> Cost:
        return self.run(*program, "check", "--isolated", "--no-cache", *arguments, **how)

    def beyond_start_up(self, program: list[str], *arguments: str | Path) -> tuple[float, bytes]:
        """The CPU time and the output. On one core there is one worker, and so one start-up."""
        start_up = self.start_up(program)
        cost = self.check(*arguments, program=program, preexec_fn=_use_one_core)
        return cost.cpu - start_up, cost.output

    def start_up(self, program: list[str]) -> float:
        """The CPU time for one small loop. The first run also leaves the bytecode."""
        if tuple(program) not in self._start_ups:
            folder = self.folder_of([LOOP.format(number=0, extra="")])
            times = [self.check(folder, program=program).cpu for _ in range(2)]
            self._start_ups[tuple(program)] = min(times)
        return self._start_ups[tuple(program)]

    def folder_of(self, texts: Sequence[str]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / ".git").mkdir()  # or the search for callers would go on above it
        for number, text in enumerate(texts):
            (folder / f"train_{number}.py").write_text(text)
        return folder

    @cached_property
    def scripts(self) -> list[Path]:
        files = read_labels(self.options.labels)
        return self._exported((f.repo, f.commit, f.path) for f in files if f.path.endswith(".py"))

    @cached_property
    def trainers(self) -> list[Path]:
        trainers = (plant.trainer for plant in read_plants(self.options.plants))
        return self._exported((t.repo, t.commit, path) for t in trainers for path in t.files)

    def _exported(self, files: Iterable[tuple[str, str, str]]) -> list[Path]:
        paths = []
        for repo, commit, path in dict.fromkeys(files):
            root = self.scratch / commit / repo
            with suppress(CloneError):
                if not root.exists():
                    Clones(self.options.clones, None).export(repo, commit, root)
            if (root / path).is_file():
                paths.append(root / path)
            else:
                sys.stderr.write(f"left out: {repo}/{path}: the clones lack it\n")
        if not paths:
            raise BenchmarkError(f"{self.options.clones} has none of the files")
        return paths

    def name(self, exported: Path) -> str:
        return "/".join(exported.relative_to(self.scratch).parts[1:])


def _use_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def _lines(script: Path) -> int:
    return script.read_bytes().count(b"\n")


def report(work: str, clock: str, seconds: float, baseline: float) -> None:
    ratio = f"{seconds / baseline:.2f}" if baseline > 0 else "-"
    print(f"| {work} | {clock} | {seconds:.3f} s | {baseline:.3f} s | {ratio} |", flush=True)


def large_repository(bench: Bench) -> None:
    folder = bench.options.large
    ruff = bench.run(PROGRAMS / "ruff", "check", "--no-cache", "--isolated", folder)
    cold = bench.check(folder)
    cached = (*THIS_VERSION, "check", "--isolated", folder)
    bench.finish(bench.start(cached))
    for work, cost in (("cold", cold), ("warm", bench.run(*cached))):
        report(f"Large repository, {work}, against Ruff cold", "wall", cost.wall, ruff.wall)
        report("The same", "CPU", cost.cpu, ruff.cpu)


def labelled_scripts(bench: Bench) -> None:
    programs = THIS_VERSION, program_of(bench.options.beside)
    ours, theirs = (bench.beyond_start_up(program, *bench.scripts)[0] for program in programs)
    work = f"{len(bench.scripts)} labelled scripts, against the other version"
    report(work, "CPU beyond start-up", ours, theirs)


def slowest_file(bench: Bench) -> str:
    files, other = [*dict.fromkeys(bench.scripts + bench.trainers)], bench.options.beside
    selection = f"--extend-select={NOT_JUDGED}", "--output-format=json"
    ours = {file: bench.beyond_start_up(THIS_VERSION, *selection, file) for file in files}
    theirs = {file: bench.beyond_start_up(program_of(other), file) for file in files}
    our_slowest, their_slowest = (max(costs, key=costs.__getitem__) for costs in (ours, theirs))
    work = (
        f"The slowest of {len(files)} files ({bench.name(our_slowest)}),"
        f" against the other version's ({bench.name(their_slowest)})"
    )
    report(work, "CPU beyond start-up", ours[our_slowest][0], theirs[their_slowest][0])
    exhausted = [bench.name(file) for file, (_, output) in ours.items() if OUT_OF_FUEL in output]
    return "\n  ".join([f"Out of fuel: {len(exhausted)} of {len(files)} files", *exhausted])


def one_script(bench: Bench) -> None:
    median = sorted(bench.scripts, key=_lines)[len(bench.scripts) // 2]
    check, parse = bench.check(median), bench.run(sys.executable, "-c", BARE_PARSE, median)
    work = f"The median script ({_lines(median)} lines), against a bare parse"
    report(work, "wall", check.wall, parse.wall)


def language_server(bench: Bench) -> None:
    script = min(bench.scripts, key=lambda script: abs(_lines(script) - 1000))
    text, answers, parses = script.read_text(), [], []
    # In the training code, so that nothing that the server remembers of it still holds.
    line = re.search(r"^[^#\n]*backward\(.*(?<!\\)$", text, re.MULTILINE)
    offset = line.end() if line else len(text)
    server = bench.start([*THIS_VERSION, "server"], stdin=subprocess.PIPE)
    client = Client(server, script)
    client.open(text)
    for number in range(bench.options.repeats):
        edited = f"{text[:offset]}  # edit {number}{text[offset:]}"
        time.sleep(SECONDS_BETWEEN_EDITS)
        gc.collect()
        started = time.perf_counter()
        libcst.parse_module(edited)
        parsed = time.perf_counter()
        diagnostics = client.change(edited)
        answers.append(time.perf_counter() - parsed)
        parses.append(parsed - started)
        if failures := [d["message"] for d in diagnostics if d.get("code") in (None, "ACC001")]:
            raise BenchmarkError(f"the server on {bench.name(script)}: {failures[0]}")
    client.leave()
    bench.finish(server)
    work = f"The server's answer to an edit in {_lines(script):,} lines, against a parse"
    report(work, "wall", min(answers), min(parses))


def faulty_loops(bench: Bench) -> None:
    def cost(count: int, *flags: str) -> float:
        text = "".join(CLEARS_EARLY.format(number=number) for number in range(count))
        file = bench.folder_of([text]) / "train_0.py"
        return bench.check(*flags, file, before=lambda: file.write_text(text)).cpu

    few = bench.options.loops
    for flags in ((), ("--fix",)):
        work = f"{10 * few} faulty loops in a file, against {few}: `{' '.join(('check', *flags))}`"
        report(work, "CPU", cost(10 * few, *flags), cost(few, *flags))


def growth(bench: Bench) -> None:
    def loop(number: int = 0, extra: str = "") -> str:
        return LOOP.format(number=number, extra=extra)

    def flags(count: int) -> str:
        clip = "        if args.flag_{}:\n            loss = loss + penalty(model)\n"
        return loop(extra="".join(map(clip.format, range(count))))

    shapes: dict[str, Callable[[int], list[str]]] = {
        "files": lambda n: [loop()] * 20 * n,
        "lines": lambda n: [loop(extra="        x = transform(x)\n" * 100 * n)],
        "correct loops in a file": lambda n: ["".join(map(loop, range(20 * n)))],
        "flags (5 and 50)": lambda n: [flags(5 * n)],
    }
    for name, texts in shapes.items():
        small, large = (bench.check(bench.folder_of(texts(n))).cpu for n in (1, 10))
        report(f"Ten times the {name}", "CPU", large, small)


# Each prints its rows, and may return a remark for below the table. With it, the options it needs.
GROUPS: dict[str, tuple[Callable[[Bench], str | None], tuple[str, ...]]] = {
    "scripts": (labelled_scripts, ("clones", "beside")),
    "slowest": (slowest_file, ("clones", "beside")),
    "large": (large_repository, ("large",)),
    "one": (one_script, ("clones",)),
    "server": (language_server, ("clones",)),
    "faults": (faulty_loops, ()),
    "growth": (growth, ()),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add, here = parser.add_argument, Path(__file__).parent
    add("--large", type=Path, help="a large repository, such as transformers")
    add("--clones", type=Path, help="the clones that accuracy.py uses")
    add("--beside", metavar="PROGRAM", help="the command of another installed accumlint")
    add("--only", action="append", choices=GROUPS, help="a group of rows; may be repeated")
    add("--labels", type=Path, default=here / "labels.tsv", help="the labelled scripts")
    add("--plants", type=Path, default=here / "plants.tsv", help="the trainers")
    add("--loops", type=int, default=6, help="the faulty loops in the smaller file")
    add("--repeats", type=int, default=3, help="runs of each, of which the best counts")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    lacking = {
        name: [f"--{option}" for option in needs if not getattr(options, option)]
        for name, (_, needs) in GROUPS.items()
    }
    chosen = options.only or [name for name in GROUPS if not lacking[name]]
    for name in filter(lacking.get, chosen):
        parser.error(f"--only {name} needs {' and '.join(lacking[name])}")
    if "large" in chosen and not shutil.which("ruff", path=PROGRAMS):
        parser.error("--large needs Ruff, from the `dev` extra")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    print("| Work | Time | accumlint | Baseline | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options)
        try:
            bench.start_up(THIS_VERSION)
            remarks = [GROUPS[name][0](bench) for name in chosen]
        except (BenchmarkError, EOFError, OSError) as error:
            sys.exit(f"error: {error}")
    print("", *filter(None, remarks), f"Largest process: {bench.megabytes:.0f} MB", sep="\n")


if __name__ == "__main__":
    main()
