"""The linter against PyTorch on many generated loops. docs/differential.md has the method."""

import argparse
import difflib
import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

# The generator lives with the test that runs a few hundred of its loops.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from generated.case import Case
from generated.drawing import distinct_draws
from generated.linting import write
from generated.properties import GROUPS
from generated.summary import summary
from generated.survey import shrunk, verdict_on


def main() -> int:
    options = _options()
    started = time.monotonic()
    groups = {t: checks for t, checks in GROUPS.items() if not (options.quick and t == "the rest")}
    judge = partial(verdict_on, checks=[check for checks in groups.values() for check in checks])
    draws = distinct_draws(options.loops, options.seed)
    designs = [draw.design for draw in draws]
    verdicts, causes = [], Counter()
    for number, verdict in enumerate(_judged(judge, designs, options.jobs), 1):
        verdicts.append(verdict)
        for found in verdict.disagreements:
            print(f"loop {number}: {found}", flush=True)
            if options.shrink:
                causes[_cause(found, causes)] += 1
        if options.keep and verdict.disagreements:
            _keep(designs[number - 1], verdict, options.keep / f"{number:05}")
        if number % 500 == 0:
            print(f"{number:,} of {len(designs):,} loops", file=sys.stderr)

    for cause, count in causes.most_common():
        print(f"{count:7,}  {cause.kind}: {cause.design}")
    print(*summary(draws, verdicts, groups), sep="\n")
    disagreeing = sum(bool(verdict.disagreements) for verdict in verdicts)
    print(
        f"{len(verdicts):,} loops from seed {options.seed} in {time.monotonic() - started:.0f} s, "
        f"{disagreeing:,} with a disagreement"
    )
    return 1 if disagreeing else 0


def _judged(judge, designs, jobs):
    _collect_less()
    if jobs == 1:
        yield from map(judge, designs)
        return
    with multiprocessing.get_context("spawn").Pool(jobs, _collect_less) as pool:
        yield from pool.imap(judge, designs, chunksize=10)


def _collect_less():
    """Each full collection would walk all the objects that importing PyTorch made."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def _cause(found, causes):
    cause = next((known for known in causes if known.explains(found)), None) or shrunk(found)
    if cause not in causes:
        print(f"shrunk to {cause}\n{cause.design}\n\n{Case(cause.design)}", flush=True)
    return cause


def _keep(design, verdict, folder):
    files = Case(design).files
    lines = [*map(str, verdict.disagreements), "", repr(design), ""]
    for options, fixed in verdict.fixed.items():
        for name, text in files.items():
            before, after = text.splitlines(), fixed[name].splitlines()
            lines += difflib.unified_diff(before, after, name, f"{name} {options}", lineterm="")
    write({**files, "disagreement.txt": "\n".join([*lines, ""])}, folder)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=10_000, help="distinct loops to judge")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes")
    parser.add_argument(
        "--no-shrink", dest="shrink", action="store_false", help="do not shrink disagreements"
    )
    parser.add_argument(
        "--quick", action="store_true", help="only false alarms, harmful fixes and missed faults"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="write each disagreeing loop to a folder in DIR"
    )
    options = parser.parse_args()
    if min(options.loops, options.jobs) < 1:
        parser.error("--loops and --jobs must be at least 1")
    keep = options.keep
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        parser.error(f"--keep needs a new or empty folder, and {keep} is not one")
    return options


if __name__ == "__main__":
    sys.exit(main())
