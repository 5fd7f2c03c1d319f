"""What a rule may import from the engine, besides the events of `accumlint.events`."""

from accumlint.edits import factors, guards, hoisting, pacing, relocation, rewriting, shares
from accumlint.edits.layout import Unfixable
from accumlint.edits.tokens import reweighing
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect
from accumlint.rule_api.faults import Fault, Grade, Repair, evidence, grid, pace_label, quoted
from accumlint.text.findings import Evidence, Row, Severity
from accumlint.timeline import counts, scaling
from accumlint.timeline.event_context import Guard
from accumlint.timeline.quantity import OriginKind, Quantity
from accumlint.timeline.subjects import Parameters, Scheduler
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import Certainty, Training, training_in, uses_every_backward
from accumlint.timeline.windows import Update, Window, is_window_loop

__all__ = [
    "Certainty",
    "Edits",
    "Effect",
    "Evidence",
    "Fault",
    "Grade",
    "Guard",
    "OriginKind",
    "Parameters",
    "Quantity",
    "Repair",
    "Row",
    "Scheduler",
    "Severity",
    "Timeline",
    "Training",
    "Unfixable",
    "Update",
    "Window",
    "Workbench",
    "counts",
    "evidence",
    "factors",
    "flow",
    "grid",
    "guards",
    "hoisting",
    "idioms",
    "is_window_loop",
    "names",
    "nodes",
    "pace_label",
    "pacing",
    "quoted",
    "relocation",
    "reweighing",
    "rewriting",
    "scaling",
    "shares",
    "training_in",
    "uses_every_backward",
]
