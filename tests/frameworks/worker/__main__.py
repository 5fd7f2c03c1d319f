"""Arguments: LIBRARY RANK PROCESSES NAME... Runs each NAME.py and writes rankRANK.json."""

import json
import runpy
import sys
import traceback
from pathlib import Path


def recorder_for(library, rank, processes):
    # Imported late: an environment may have MXNet without PyTorch, or the reverse.
    if library == "gluon":
        from .gluon_recorder import record

        return record
    from .torch_libraries import prepare

    return prepare(library, rank, processes)


def main(library, rank, processes, *names):
    record = recorder_for(library, int(rank), int(processes))
    runs = {}
    for name in names:
        try:
            runs[name] = {"updates": record(runpy.run_path(f"{name}.py")["train"])}
        except Exception:
            runs[name] = {"traceback": traceback.format_exc()}
    Path(f"rank{rank}.json").write_text(json.dumps(runs))


main(*sys.argv[1:])
