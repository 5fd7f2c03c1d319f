"""The linter against PyTorch on many generated loops. docs/differential.md has the method."""

import argparse
import multiprocessing
import os
import sys
import time
from collections import Counter
from pathlib import Path

# The generator lives with the test that runs a few hundred of its loops.
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from generated.survey import distinct_designs, shrunk, verdict_on


def main() -> int:
    options = _options()
    started = time.monotonic()
    designs = distinct_designs(options.loops, options.seed)
    verdicts, causes = [], Counter()
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for verdict in pool.imap(verdict_on, designs, chunksize=10):
            verdicts.append(verdict)
            for found in verdict.disagreements:
                cause = next((c for c in causes if c.explains(found)), None) or shrunk(found)
                if cause not in causes:
                    print(cause, flush=True)
                causes[cause] += 1
            if len(verdicts) % 500 == 0:
                print(f"{len(verdicts):,} of {len(designs):,} loops", file=sys.stderr)

    for cause, count in causes.most_common():
        print(f"{count:5} {cause.kind}: {cause.design}")
    codes = Counter(code for verdict in verdicts for code in verdict.codes)
    print("loops with a finding:", ", ".join(f"{code} {codes[code]}" for code in sorted(codes)))
    matching, mended = sum(v.matches for v in verdicts), sum(v.mended for v in verdicts)
    print(
        f"{len(verdicts):,} loops from seed {options.seed} in {time.monotonic() - started:.0f} s: "
        f"{matching:,} match the reference, {len(verdicts) - matching:,} do not, "
        f"{mended:,} of those match once fixed, "
        f"{sum(bool(v.disagreements) for v in verdicts):,} with a disagreement"
    )
    return 1 if causes else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=10_000, help="distinct loops to judge")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="worker processes")
    options = parser.parse_args()
    if min(options.loops, options.jobs) < 1:
        parser.error("--loops and --jobs must be at least 1")
    return options


if __name__ == "__main__":
    sys.exit(main())
