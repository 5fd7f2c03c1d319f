"""Checks and fixes mutants of training code, looking for crashes, hangs and broken fixes.

docs/differential.md has the method.
"""

import argparse
import faulthandler
import multiprocessing
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import IO

from mutations import is_python, mutant_of

from accumlint.checker import linter
from accumlint.config.catalogue import rules
from accumlint.config.context import Context
from accumlint.text.source import Source

_CODES = frozenset(rule.code for rule in rules())
_ADDRESS_SPACE = 4 * 1024**3


@dataclass(frozen=True)
class Outcome:
    """Failures with one `signature` count as one fault."""

    fixes: int = 0
    signature: str = ""
    details: str = ""


def main() -> int:
    options = _options()
    originals = _training_files(options.folder)
    if not originals:
        sys.exit(f"no valid Python file under {options.folder} calls backward")
    examine("", None)  # imports the engine once, ahead of every fork

    started, failures = time.monotonic(), Counter[str]()
    tried = fixed = 0
    for number in range(options.mutants) if options.mutants else count():
        if not options.mutants and time.monotonic() - started > options.minutes * 60:
            break
        random = Random(f"{options.seed}:{number}")
        path = random.choice(list(originals))
        mutant = mutant_of(originals[path], random)
        # Following imports is slow, and the files that it reads are not mutated.
        outcome = isolated(mutant, path if random.random() < 0.2 else None, options.limit)
        tried, fixed = tried + 1, fixed + bool(outcome.fixes)
        if outcome.signature and outcome.signature not in failures:
            print(f"mutant {number} of {path}: {outcome.signature}\n{outcome.details}", flush=True)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{options.seed}_{number}.py").write_bytes(mutant.encode())
        if outcome.signature:
            failures[outcome.signature] += 1

    for signature, times in failures.most_common():
        print(f"{times:5} {signature}")
    print(
        f"{tried:,} mutants of {len(originals):,} files in {time.monotonic() - started:.0f} s "
        f"from seed {options.seed}: {fixed:,} fixed, {failures.total():,} failed"
    )
    return 1 if failures else 0


def isolated(text: str, path: Path | None, limit: float) -> Outcome:
    """Examine it in a process of its own, so that a hang or a native crash ends only that."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with receiver, tempfile.TemporaryFile("w+") as stacks:
        arguments = text, path, limit, sender, stacks
        process = multiprocessing.get_context("fork").Process(target=_child, args=arguments)
        process.start()
        sender.close()
        try:
            outcome: Outcome = receiver.recv()
        except EOFError:
            process.join()
            stacks.seek(0)
            return _death(process.exitcode, stacks.read())
        process.join()
        return outcome


def _child(text: str, path: Path | None, limit: float, sender: Connection, stacks: IO[str]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    faulthandler.enable(stacks)
    # Processor time, so that a busy machine does not make a hang.
    faulthandler.register(signal.SIGPROF, stacks, chain=True)
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        sender.send(examine(text, path))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        signature = f"{type(error).__name__} in {Path(place.filename).name}:{place.name}"
        sender.send(Outcome(0, signature, traceback.format_exc(limit=-4)))


def _death(status: int | None, stacks: str) -> Outcome:
    cause = "hang" if status == -signal.SIGPROF else f"death with status {status}"
    place = re.search(r'accumlint/(?!checker/linter)([\w/]+\.py)", line', stacks)
    return Outcome(0, f"{cause} in {place[1] if place else 'the linter'}", stacks[:2000])


def examine(text: str, path: Path | None) -> Outcome:
    context = Context(_CODES, path)
    fixed = linter.fix_source(Source(text), context, unsafe=True)
    result, fixes = fixed.source.text, len(fixed.applied)
    applied = " ".join(finding.code for finding in fixed.applied)
    for finding in fixed.report.findings:
        spans = [label.span for label in (finding.primary, *finding.related)]
        if not all(0 <= span.start <= span.end <= len(result) for span in spans):
            return Outcome(fixes, f"{finding.code} points outside the text")
        if finding.code == "ACC001" and is_python(result):
            return Outcome(fixes, "valid Python is refused", finding.message)
    if fixes and is_python(text) and not is_python(result):
        return Outcome(fixes, "a fix breaks the syntax", applied)
    if fixes and linter.fix_source(fixed.source, context, unsafe=True).applied:
        return Outcome(fixes, "fixes do not converge", applied)
    return Outcome(fixes)


def _training_files(folder: Path) -> dict[Path, str]:
    paths = sorted(path for path in folder.rglob("*.py") if path.is_file())
    texts = ((path, path.read_text("utf-8-sig", errors="replace")) for path in paths)
    return {path: text for path, text in texts if "backward(" in text and is_python(text)}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its files are only read, never run")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--minutes", type=float, default=20)
    extent.add_argument("--mutants", type=int, help="stop after this many, however long it takes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=60, help="processor seconds for a mutant")
    parser.add_argument("--save", type=Path, help="a folder for one mutant of each failure")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if min(options.minutes, options.limit) <= 0 or (
        options.mutants is not None and options.mutants < 1
    ):
        parser.error("--minutes, --mutants and --limit must be positive")
    return options


if __name__ == "__main__":
    sys.exit(main())
