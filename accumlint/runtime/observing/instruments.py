"""All that is put into PyTorch while a script runs: the recorder, and in a trial the capture."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from accumlint.runtime.comparing.capture import Capture
from accumlint.runtime.observing.exchange import RunRequest
from accumlint.runtime.observing.hooks import watching
from accumlint.runtime.observing.record_writer import RecordWriter
from accumlint.runtime.observing.recording import Recording
from accumlint.runtime.observing.records import Record
from accumlint.runtime.observing.stacks import Stacks


@contextmanager
def instrumented(request: RunRequest, writer: RecordWriter) -> Iterator[None]:
    def emit(record: Record) -> None:
        writer.add(record)
        if capture:
            capture.note(record)

    stacks = Stacks({request.file: request.spellings}, counts_passes=True)
    recording = Recording(emit, stacks, writer.stop_if_done)
    capture = Capture(request.trial, recording.gradients, writer.stop) if request.trial else None
    with capture.installed() if capture else nullcontext(), watching(recording):
        yield
