"""Precision on repositories that were not chosen for their faults. See docs/accuracy.md."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from clones import CloneError, Clones

HERE = Path(__file__).parent
# A finding's repository, path, place and code.
Key = tuple[str, str, str, str]


def read_table(path: Path, sample: str) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        rows = csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row for row in rows if row["sample"] == sample]


def findings_in(clones: Clones, repo: str, commit: str) -> Iterator[Key]:
    """Those about training. A file that does not parse is no judgement to be right or wrong."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        clones.export(repo, commit, root)
        options = ("--isolated", "--no-cache", "--output-format", "json")
        command = [sys.executable, "-m", "accumlint", "check", *options, "."]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            sys.exit(f"accumlint failed on {repo}: {done.stderr[-300:]}")
        for item in json.loads(done.stdout):
            place = ":".join(map(str, filter(None, (item["cell"], item["location"]["row"]))))
            if item["code"] != "ACC001":
                yield repo, Path(item["filename"]).relative_to(root).as_posix(), place, item["code"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", help="its number in samples.tsv")
    parser.add_argument("--clones", type=Path, required=True, help="clones named OWNER+NAME")
    parser.add_argument("--fetch", action="store_true", help="fetch the commits that they lack")
    parser.add_argument("--tables", type=Path, default=HERE, help="where the two tables are")
    options = parser.parse_args()
    clones = Clones(options.clones, "https://github.com" if options.fetch else None)
    repos = read_table(options.tables / "samples.tsv", options.sample)
    if not repos:
        parser.error(f"there is no sample {options.sample}")
    verdicts = {
        (row["repo"], row["path"], row["place"], row["code"]): row["finding"]
        for row in read_table(options.tables / "verdicts.tsv", options.sample)
    }
    try:
        found = [key for row in repos for key in findings_in(clones, row["repo"], row["commit"])]
    except CloneError as error:
        sys.exit(str(error))
    for key in (key for key in found if verdicts.get(key) != "right"):
        print(verdicts.get(key, "unread"), *key)
    for key in sorted(verdicts.keys() - set(found)):
        print(f"gone ({verdicts[key]})", *key)
    counts = Counter(verdicts.get(key, "unread") for key in found)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "wrong", "unread")))
    return int(counts["right"] != len(found))


if __name__ == "__main__":
    sys.exit(main())
