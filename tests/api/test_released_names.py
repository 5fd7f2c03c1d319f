"""What has been released keeps working. Names may be added to these lists, but never removed."""

from importlib import import_module

import pytest
from commands import CORRECT

from accumlint import rule_api
from accumlint.checker.linter import inspect_source
from accumlint.config.context import Context
from accumlint.edits.layout import Layout
from accumlint.rule_api import Fault, Grade, Repair, Workbench, training_in
from accumlint.text.source import Source

EXPORTS = {
    "accumlint": """
        ConfigError FileResult Finding Options Severity check_paths check_text fix_paths fix_text
    """,
    "accumlint.rule_api": """
        Certainty Edits Effect Evidence Fault Guard Parameters Quantity Repair Row Scheduler
        Severity Timeline Training Unfixable Update Window Workbench evidence grid guards hoisting
        is_window_loop names nodes pace_label quoted relocation rewriting scaling training_in
    """,
    "accumlint.events": """
        AnyEvent AverageUpdate Backward CachedLoader Clear Clip Derivative EngineStep Event Fetch
        Forward Keep LoaderChange Loss MEANS May MissedStep NewIterator Reduction ScalerUpdate
        Scaling SchedulerStep Step StepDivisor Term UncalledClear Unknown Unscale may_happen only
    """,
}
RULE_API_MODULES = {
    "guards": "Mending counter_of has_whole_windows mendings",
    "hoisting": "hoist",
    "names": """
        accelerator algorithm average_update backup batches callback clearing clipping closing
        data_source dataset endless engine epoch fabric fetch finiteness grad_scaler gradient
        handling harmless interval learning_rate loader loaders loss loss_function measuring method
        model optimizer options penalty per_batch plain_context position process_count reporting
        scaler scheduler scheduler_class settings tasks tokens trainer weight_average weights window
    """,
    "nodes": """
        Assign Attribute AugmentedAssign Binary Break Call ClassDef Comparison Comprehension
        Conditional Continue Def DictDisplay Display Evaluate Expression For If Import JUMPS Lambda
        Literal Logical Loop Name Node Other Outer Parameter Pass Raise Return Slice Starred
        Statement Subscript Try Unary Walrus While With assigned_names dotted_name last_name
        mentioned_names walk
    """,
    "relocation": """
        beside_the_step clearing delete delete_statement exits_between for_each_parameter
        insert_after_update move move_statements require_results_bound require_results_unread unwrap
        without_duplicates wrap
    """,
    "rewriting": """
        append drop_operand operand opposite replace replace_grouped replace_with_parentheses scale
        shifted
    """,
    "scaling": "common_scalings divides_by is_meant_as_window is_scaled_elsewhere is_undivided",
}
MEMBERS = {
    "Workbench": "binds effects fresh_name layout parent_of readers_of statement_of timelines",
    "Layout": """
        comments final_comment indent indent_at indent_step insert_after insert_before line_end
        lines program remove remove_all replace replace_all source span text
    """,
    "Effects": """
        after average_updates body callees cleared_by_hand counters foreign functions increments
        modules named_clips needed of of_call own packages role_of roles statements uses
    """,
    "Training": """
        clears clipping_beside events gradients_at inside_window is_cleared_around
        on_every_micro_batch optimizers reaches serves updates windows
    """,
    "Update": """
        accumulates all_windows guard is_inverted length loop passes quantity sizes spelling step
        times windows
    """,
    "Window": "backwards events filling micro_batches passes_of previous step stretch",
}
# In their positional order.
FIELDS = {
    Fault: "severity message event label help step related evidence repairs stands_alone",
    Repair: "title safe edits goal reshapes recounts leads_to changes_training",
}


def missing(owner, names):
    return [name for name in names.split() if not hasattr(owner, name)]


def instances_in(analysis):
    """By class name. Some attributes are set in `__init__`, so the classes alone would not do."""
    bench = Workbench(Layout(analysis.program), analysis.effects, analysis.timelines)
    training = training_in(analysis.timelines[0])
    found = bench, bench.layout, bench.effects, training, training.updates[0], training.windows[0]
    return {type(instance).__name__: instance for instance in found}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_public_modules_export_their_names(name):
    module = import_module(name)
    assert missing(module, EXPORTS[name]) == []
    assert set(EXPORTS[name].split()) <= set(module.__all__)


@pytest.mark.parametrize("name", RULE_API_MODULES)
def test_the_modules_that_rule_api_exports_keep_their_names(name):
    assert missing(getattr(rule_api, name), RULE_API_MODULES[name]) == []


@pytest.mark.parametrize("name", MEMBERS)
def test_the_objects_that_rules_are_given_keep_their_members(name):
    instances = inspect_source(Source.decode(CORRECT), Context(frozenset()), instances_in)
    assert missing(instances[name], MEMBERS[name]) == []


@pytest.mark.parametrize("record", FIELDS)
def test_records_take_their_fields_by_position_and_by_keyword(record):
    values = {name: object() for name in FIELDS[record].split()}
    for made in (record(*values.values()), record(**values)):
        assert {name: getattr(made, name) for name in values} == values


@pytest.mark.parametrize(("grade", "safe"), [(Grade.SAFE, True), (Grade.UNSAFE, False)])
def test_a_grade_sets_safe(grade, safe):
    edits = (object(),)
    graded = Repair(title="Move it", grade=grade, edits=edits)
    assert graded.safe is safe
    assert graded == Repair("Move it", safe, edits) == Repair("Move it", safe=safe, edits=edits)
