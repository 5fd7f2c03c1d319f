"""accumlint's time against Ruff's and a bare parse. docs/speed.md has the method."""

import argparse
import gc
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import libcst
from accuracy import read_labels
from clones import Clones

from accumlint import check_text

PROGRAMS = Path(sys.executable).parent
LABELS = Path(__file__).with_name("labels.tsv")
BARE_PARSE = """\
import sys, libcst
for name in sys.argv[1:]:
    try:
        libcst.parse_module(open(name, "rb").read())
    except Exception:
        pass
"""
LOOP = """\
def train_{number}(model, loader, optimizer, args):
    for i, (x, y) in enumerate(loader):
        loss = criterion(model(x), y)
{extra}        (loss / args.accum).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
            optimizer.zero_grad()
"""


class Bench:
    def __init__(self, scratch: Path, repeats: int) -> None:
        self.scratch, self._repeats = scratch, repeats
        self.megabytes = 0.0

    def run(self, *command: str | Path) -> float:
        """The best wall time of a command."""
        environment = {**os.environ, "ACCUMLINT_CACHE_DIR": str(self.scratch / "cache")}

        def once() -> None:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(command, env=environment, **quiet)
            _, status, usage = os.wait4(process.pid, 0)
            if os.waitstatus_to_exitcode(status) not in (0, 1):
                sys.exit(f"failed: {' '.join(map(str, command[:4]))}")
            if Path(command[0]).name == "accumlint":
                self.megabytes = max(self.megabytes, usage.ru_maxrss / 1024)

        return self.best(once)

    def check(self, *paths: Path, cache: bool = False) -> float:
        options = () if cache else ("--no-cache",)
        return self.run(PROGRAMS / "accumlint", "check", "--isolated", *options, *paths)

    def parse(self, *paths: Path) -> float:
        return self.run(sys.executable, "-c", BARE_PARSE, *paths)

    def best(self, work: Callable[[], object]) -> float:
        times = []
        for _ in range(self._repeats):
            gc.collect()
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
        return min(times)

    def folder_of(self, name: str, texts: Sequence[str]) -> Path:
        folder = self.scratch / name
        folder.mkdir()
        for number, text in enumerate(texts):
            (folder / f"train_{number}.py").write_text(text)
        return folder


def report(work: str, seconds: float, baseline: float, target: float) -> None:
    ratio = seconds / baseline
    verdict = "holds" if ratio <= target else "missed"
    print(f"| {work} | {seconds:.2f} s | {baseline:.2f} s | {ratio:.2f} | {target:.2g} {verdict} |")


def large_repository(bench: Bench, folder: Path) -> None:
    ruff = bench.run(PROGRAMS / "ruff", "check", "--no-cache", "--isolated", folder)
    report("Large repository, cold, against Ruff", bench.check(folder), ruff, 1.5)
    bench.check(folder, cache=True)
    report("The same, warm, against Ruff cold", bench.check(folder, cache=True), ruff, 1 / 3)


def training_scripts(bench: Bench, clones: Clones) -> None:
    scripts = []
    for file in read_labels(LABELS):
        root = bench.scratch / f"{file.repo.replace('/', '+')}@{file.commit}"
        if not root.exists():
            clones.export(file.repo, file.commit, root)
        scripts += [root / file.path] if file.path.endswith(".py") else []
    work = f"{len(scripts)} training scripts, against a bare parse"
    report(work, bench.check(*scripts), bench.parse(*scripts), 2)

    lines = {script: script.read_bytes().count(b"\n") for script in scripts}
    median = sorted(scripts, key=lines.__getitem__)[len(scripts) // 2]
    work = f"The median one ({lines[median]} lines), against a bare parse"
    report(work, bench.check(median), bench.parse(median), 2)

    long = min(scripts, key=lambda script: abs(lines[script] - 1000))
    text = long.read_text()
    answer = bench.best(lambda: check_text(text, path=long))
    work = f"The server's work on {lines[long]:,} lines, against a parse"
    report(work, answer, bench.best(lambda: libcst.parse_module(text)), 3)


def growth(bench: Bench) -> None:
    def loop(number: int = 0, extra: str = "") -> str:
        return LOOP.format(number=number, extra=extra)

    def flags(count: int) -> str:
        clip = "        if args.flag_{}:\n            loss = loss + penalty(model)\n"
        return loop(extra="".join(map(clip.format, range(count))))

    shapes: dict[str, Callable[[int], list[str]]] = {
        "files": lambda n: [loop()] * 20 * n,
        "lines": lambda n: [loop(extra="        x = transform(x)\n" * 100 * n)],
        "loops in a file": lambda n: ["".join(map(loop, range(20 * n)))],
        "flags (5 and 50)": lambda n: [flags(5 * n)],
    }
    for number, (name, texts) in enumerate(shapes.items()):
        small, large = (bench.check(bench.folder_of(f"{number}-{n}", texts(n))) for n in (1, 10))
        report(f"Ten times the {name}", large, small, 12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=Path, help="a large repository, such as transformers")
    parser.add_argument("--clones", type=Path, help="the clones that accuracy.py uses")
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each, of which the best counts"
    )
    options = parser.parse_args()
    if options.large and not shutil.which("ruff", path=PROGRAMS):
        parser.error("--large needs Ruff, from the `dev` extra")
    print("| Work | accumlint | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.repeats)
        if options.large:
            large_repository(bench, options.large)
        if options.clones:
            training_scripts(bench, Clones(options.clones, None))
        growth(bench)
    print(f"\nLargest process: {bench.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
