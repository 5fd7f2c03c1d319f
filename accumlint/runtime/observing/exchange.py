"""The folder through which the parent and the subprocess that runs the script talk."""

import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from accumlint.runtime.comparing.trials import Trial
from accumlint.runtime.observing.records import Record

# Far beyond any real window, and reached within seconds by a small script that never steps.
LONGEST_WINDOW = 2048


@dataclass(frozen=True)
class RunRequest:
    """`text` runs under the name `file`, whatever is on disk there. `argv` starts with the script.

    `spellings` are the expressions that the source has for window lengths. `module` is the name
    that `python -m` would be given, if it is run so.
    """

    file: str
    text: str
    argv: Sequence[str]
    updates: int
    spellings: Sequence[str]
    module: str = ""
    trial: Trial | None = None


class Ending(str, Enum):
    STOPPED = "stopped"  # after enough updates
    FINISHED = "finished"
    STALLED = "stalled"  # after `LONGEST_WINDOW` backward passes without an update
    FAILED = "failed"
    TIMED_OUT = "timed out"


@dataclass(frozen=True)
class Exchange:
    folder: Path

    @property
    def records_file(self) -> Path:
        return self.folder / "records.jsonl"

    @property
    def output_file(self) -> Path:
        return self.folder / "output.txt"

    def write_request(self, request: RunRequest) -> None:
        (self.folder / "request").write_bytes(pickle.dumps(request))

    def read_request(self) -> RunRequest:
        request: RunRequest = pickle.loads((self.folder / "request").read_bytes())
        return request

    def write_ending(self, ending: Ending, cause: str = "") -> None:
        self._write("ending", {"ending": ending, "cause": cause})

    def read_ending(self) -> tuple[Ending, str] | None:
        try:
            fields = json.loads((self.folder / "ending").read_bytes())
        except FileNotFoundError:
            return None
        return Ending(fields["ending"]), fields["cause"]

    @property
    def remark_file(self) -> Path:
        return self.folder / "remark.txt"

    def read_records(self) -> list[Record]:
        """A process that is killed may leave half a line."""
        if not self.records_file.exists():
            return []
        with self.records_file.open(encoding="ascii") as lines:
            return [Record.decode(line) for line in lines if line.endswith("\n")]

    def _write(self, name: str, fields: Mapping[str, object]) -> None:
        draft = self.folder / f"{name}.draft"
        draft.write_text(json.dumps(fields), encoding="ascii")
        draft.replace(self.folder / name)
