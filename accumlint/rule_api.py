"""What a rule may import from the engine, besides the events of `accumlint.events`."""

from accumlint import names, scaling
from accumlint.faults import Fault, Repair, evidence, grid, pace_label, quoted
from accumlint.findings import Evidence, Row, Severity
from accumlint.fixing import guards, hoisting, relocation, rewriting
from accumlint.fixing.layout import Unfixable
from accumlint.fixing.workbench import Edits, Workbench
from accumlint.moments import Guard
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.quantity import Quantity
from accumlint.subjects import Parameters, Scheduler
from accumlint.timeline import Timeline
from accumlint.training import Certainty, Training, training_in
from accumlint.windows import Update, Window, is_window_loop

__all__ = [
    "Certainty",
    "Edits",
    "Effect",
    "Evidence",
    "Fault",
    "Guard",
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
    "evidence",
    "grid",
    "guards",
    "hoisting",
    "is_window_loop",
    "names",
    "nodes",
    "pace_label",
    "quoted",
    "relocation",
    "rewriting",
    "scaling",
    "training_in",
]
