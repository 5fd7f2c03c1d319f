"""Which way a branch goes when its condition is not known."""

from dataclasses import dataclass

from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.idioms import is_increment
from accumlint.symbolic import occasions
from accumlint.symbolic.conditions import by_its_period, is_of_flags, test
from accumlint.symbolic.state import SHORT_TAIL, Run
from accumlint.symbolic.values import Condition, Number, Symbol
from accumlint.timeline.event_context import Guard, Period
from accumlint.timeline.events import May, MissedStep

# An arm with these is not entered on a guess: `if is_due(i):` may be the window's guard.
_NEVER_ON_A_GUESS = Effect.CLEAR | Effect.CLIP | Effect.UNSCALE | Effect.SCHEDULE | Effect.ITERATE
_DECIDING = Effect.EVENTS | Effect.STEER | Effect.SWITCH
_GUARDED = Effect.TRAINING | Effect.SWITCH | Effect.CYCLE | Effect.GRADIENT


class _Arm:
    """`onward` adds to the arm's own effects those of what runs after it."""

    def __init__(self, effects: Effects, statement: nodes.If, block: list[nodes.Statement]) -> None:
        self.block, self.own = block, effects.of(block)
        self.jump = block[-1] if block and isinstance(block[-1], nodes.JUMPS) else None
        self.onward = self.own if self.jump else self.own | effects.after(statement)
        self.raises = isinstance(self.jump, nodes.Raise)
        # Ranks arms by how far they go on training.
        trains = bool(self.onward & Effect.STEP), bool(self.onward & Effect.BACKWARD)
        self.progress = *trains, not self.jump


class _Fork:
    """What is known of an `if` before its test is evaluated."""

    def __init__(self, effects: Effects, statement: nodes.If) -> None:
        then, otherwise = self.arms = [_Arm(effects, statement, b) for b in statement.blocks]
        self.jumps = bool(then.jump) != bool(otherwise.jump)
        self.governed = then.own | otherwise.own | (effects.after(statement) if self.jumps else 0)
        self.preferences = _preferences(then, otherwise)
        orders = (e for e in statement.expressions if isinstance(e, nodes.Comparison))
        self.has_a_threshold = any(
            e.operator in ("<", "<=", ">", ">=") and e.right.code != "0" for e in orders
        )


def branch(run: Run, statement: nodes.If) -> None:
    truth = test(run, statement.test)
    fork = run.effects.about(statement, _Fork)
    (then, otherwise), jumps, governed = fork.arms, fork.jumps, fork.governed
    if then.raises != otherwise.raises:
        # Stand-in numbers must not trip a script's own checks.
        run.execute(otherwise.block if then.raises else then.block)
        return

    occasions.note(run, statement)
    run.known_tests += by_its_period(truth) is not None
    periods = [
        period for period in truth.periods if _is_window(run, period, statement, then, otherwise)
    ]
    for period in periods:
        run.plan.adopt(period.quantity, period.loop)
    for_flag, for_data = fork.preferences
    if then.progress == otherwise.progress and _resumes(run, then) != _resumes(run, otherwise):
        for_flag = _resumes(run, otherwise)  # the first replay is of a fresh run
    if not (periods or jumps) and _is_rare_reset(run, statement, truth):
        for_data = False
    if truth.periods and not (periods or run.guards) and _only_tidies(run, statement, governed):
        run.unread_tests[statement] = None
    if _is_unread_guard(run, statement, truth, then, otherwise):
        run.emit_unknown(May.ANYTHING)
        for_data = not for_data
    if (truth.periods or fork.has_a_threshold) and by_its_period(truth) is None:
        run.guessed_counts[statement] = None
    choice = _Choice(run, for_flag, for_data, governed)
    taken, skipped = (then, otherwise) if choice.settle(truth) else (otherwise, then)
    if truth.value is None and not truth.periods:
        if not is_of_flags(truth):  # a flag's other arm has a replay of its own
            _note_what_was_skipped(run, taken, skipped)
        if _may_pace_the_step(statement, then, otherwise):
            run.unread_tests[statement] = None
    elif _is_flush(run, truth, skipped):
        run.note_decision(SHORT_TAIL, guards_event=True)
    elif by_its_period(truth) is None and not periods and _may_mostly_hold(truth):
        _note_what_was_skipped(run, taken, skipped)

    is_sole = all(operand.value is not None for operand in truth.operands)
    may_skip = (taken is then) != truth.negated and any(map(_is_on_data, truth.operands))
    guards = [
        Guard(period, statement.test, tuple(run.path), is_sole=is_sole, may_skip=may_skip)
        for period in truth.periods
    ]
    if by_its_period(truth) is None:
        guards = guards if periods else []
    elif periods and (skipped.onward & ~taken.onward | skipped.own & ~taken.own) & Effect.STEP:
        run.emit(MissedStep(run.here(statement.test), guards[0]))
        run.accounted.update(
            nodes.walk([*skipped.block, *(statement.following() if jumps else ())])
        )
    _note_guess(run, truth, then.own | otherwise.own)
    first = len(run.guards)
    run.guards += guards
    run.execute(taken.block)
    if taken is then:
        _note_what_was_made(run, statement.test)
    if not skipped.jump:  # an early exit guards all that follows it
        del run.guards[first : first + len(guards)]


def _note_what_was_made(run: Run, test: nodes.Expression) -> None:
    """After `if self.optimizer is None: self.build()`, it is not built again."""
    match test:
        case nodes.Comparison(operator="is", left=subject, right=nodes.Literal(value=None)):
            value = run.evaluate(subject) if flow.variable(subject) else None
            if isinstance(value, Symbol) and value.made_by:
                value.is_set = True


def choose(run: Run, condition: nodes.Expression) -> bool:
    """Settle the condition of a conditional expression."""
    effects, truth = run.effects.of([run.statement]), test(run, condition)
    _note_guess(run, truth, effects)
    return _Choice(run, None, True, effects).settle(truth)


def _note_guess(run: Run, truth: Condition, governed: int) -> None:
    """Once `no_sync` hangs on a condition that cannot be read, nothing is known of syncing."""
    if governed & Effect.SYNC and by_its_period(truth) is None and not is_of_flags(truth):
        run.sync_switch = None


def _resumes(run: Run, arm: _Arm) -> bool:
    """Whether it sets the start of a loop's count to something other than a literal."""
    if not (arm.own & Effect.STEER and run.effects.starts) or run.passes:
        return False
    assignments = (s for s in nodes.walk(arm.block) if isinstance(s, nodes.Assign))
    computed = (s for s in assignments if not isinstance(s.value, nodes.Literal))
    return any(run.effects.starts & nodes.assigned_names(statement) for statement in computed)


def _is_rare_reset(run: Run, statement: nodes.If, truth: Condition) -> bool:
    """`if step % every == 0:` mostly fails, and must not set totals back on every pass."""
    if not any(period.is_remainder for period in truth.periods):
        return False
    effects = run.effects.of(statement.then)
    is_rare = any(
        isinstance(test, nodes.Comparison) and test.operator == "=="
        for test in statement.expressions
    )
    assignments = (s for s in statement.then if isinstance(s, nodes.Assign))
    resets = any(run.effects.counters & nodes.assigned_names(s) for s in assignments)
    return is_rare and not effects & Effect.TRAINING and (resets or not effects & Effect.EVENTS)


def _is_unread_guard(
    run: Run, statement: nodes.If, truth: Condition, then: _Arm, otherwise: _Arm
) -> bool:
    """`if is_due(i):` around the step has a pace that is not known, and no guess is safe."""
    if truth.operands or not _is_on_data(truth):
        return False
    if not _decides_the_step(then, otherwise):
        return False
    given = (value for call in flow.calls(statement) for value in flow.inputs(call))
    sides = (side for v in given for side in (v, *flow.children(v)) if isinstance(side, nodes.Name))
    return any(isinstance(value, Number) and value.loop for value in map(run.evaluate, sides))


def _decides_the_step(then: _Arm, otherwise: _Arm) -> bool:
    differing = then.onward ^ otherwise.onward if then.jump else then.own ^ otherwise.own
    return differing & (Effect.STEP | Effect.BACKWARD) == Effect.STEP


def _may_pace_the_step(statement: nodes.If, then: _Arm, otherwise: _Arm) -> bool:
    """Whether a test of unknown value may be a window's guard, and no setting or test for NaN."""
    if not _decides_the_step(then, otherwise):
        return False
    mentioned = nodes.mentioned_names(statement)
    is_plain = any(names.finiteness(name) or names.settings(name) for name in mentioned)
    is_exit = isinstance(then.jump, nodes.Break)
    is_none_test = getattr(statement.test, "operator", "") in ("is", "is not")
    return not (is_plain or is_exit or is_none_test)


def _may_mostly_hold(truth: Condition) -> bool:
    """`if i != last:` and `if i > warm_up:` may, unlike `if i == last:` and `if i % n == 0:`."""
    is_rare = (
        p.is_remainder or getattr(p.operation, "operator", "") == "==" for p in truth.periods
    )
    return truth.negated or not all(is_rare)


def _is_on_data(truth: Condition) -> bool:
    return truth.value is None and not (truth.periods or is_of_flags(truth))


def _is_window(run: Run, period: Period, statement: nodes.If, then: _Arm, otherwise: _Arm) -> bool:
    """Whether a periodic test paces training, rather than logging, saving or stopping."""
    if isinstance(then.jump, nodes.Break) or isinstance(otherwise.jump, nodes.Break):
        return False
    loop = period.loop.statement
    if loop and run.last_backward and not run.effects.of([loop]) & Effect.BACKWARD:
        return False  # it goes over optimizers or parameters, within one micro-batch
    if bool(then.jump) != bool(otherwise.jump):
        governed = then.own | otherwise.own | (then.onward ^ otherwise.onward)
        differing = then.onward ^ otherwise.onward
    else:
        governed, differing = then.own | otherwise.own, then.own ^ otherwise.own
    if period.is_remainder and _only_tidies(run, statement, governed):
        return False
    if period.is_remainder:
        return bool(governed & (Effect.TRAINING & ~Effect.SCHEDULE | Effect.SWITCH))
    gives_up = then.jump and then.own & (Effect.STEP | Effect.CLEAR) == Effect.CLEAR
    if (
        differing & (Effect.STEP | Effect.CLEAR)
        and not gives_up
        and _resets(run, period, statement)
    ):
        return True
    return bool(
        (then.own | otherwise.own) & Effect.SWITCH
        or differing & (Effect.STEP | Effect.BACKWARD) == Effect.STEP
    )


def _only_tidies(run: Run, test: nodes.If, governed: int) -> bool:
    """Whether all its clears are in helpers that save or evaluate, to free memory for that."""
    if governed & Effect.TRAINING != Effect.CLEAR:
        return False
    inside = (s for block in test.blocks for s in nodes.walk(block) if not s.blocks)
    clearing = [s for s in inside if run.effects.of([s]) & Effect.CLEAR]
    calls = ([call.last_name for call in flow.calls(statement)] for statement in clearing)
    return bool(clearing) and all(any(map(names.harmless, each)) for each in calls)


def _resets(run: Run, period: Period, guard: nodes.If) -> bool:
    """Whether the period's counter is set back, as a window's guard does."""
    exits = isinstance(guard.then[-1], nodes.JUMPS)
    governed = (*guard.then, *guard.otherwise, *(guard.following() if exits else ()))
    operation = period.operation
    sides = (s for s in flow.children(operation) if s.code != period.spelling) if operation else ()
    tested = {part.last_name for side in sides for part in flow.parts(side)} or run.effects.counters
    resets = (s for s in governed if isinstance(s, nodes.Assign) and not is_increment(s))
    return any(tested & nodes.assigned_names(statement) for statement in resets)


def _preferences(then: _Arm, otherwise: _Arm) -> tuple[bool | None, bool]:
    """The outcome to prefer for a flag (None for no preference), and for a test of data."""
    if then.progress != otherwise.progress:
        return (then.progress > otherwise.progress,) * 2
    trains = [bool(arm.own & (Effect.STEP | Effect.BACKWARD)) for arm in (then, otherwise)]
    if trains[0] != trains[1]:
        return (trains[0],) * 2
    matters = [bool(arm.own & _DECIDING) for arm in (then, otherwise)]
    for_flag = matters[0] if matters[0] != matters[1] else None
    is_risky = then.own & (_NEVER_ON_A_GUESS | Effect.SWITCH) and not otherwise.own & Effect.EVENTS
    return for_flag, trains[0] or (matters[0] and not is_risky)


def _is_flush(run: Run, truth: Condition, skipped: _Arm) -> bool:
    """Whether the skipped arm is a step that waits, after the loop, for a short last window."""
    running = [current.loop for current in run.passes]
    only_steps = skipped.own & (Effect.STEP | Effect.BACKWARD) == Effect.STEP
    return only_steps and not any(period.loop in running for period in truth.periods)


def _note_what_was_skipped(run: Run, taken: _Arm, skipped: _Arm) -> None:
    """A skipped `if needs_reset(): optimizer.zero_grad()` may be the loop's only clear."""
    trains = (taken.own | skipped.own) & (Effect.STEP | Effect.BACKWARD)
    if trains or skipped.jump or not skipped.own & ~taken.own & (Effect.CLEAR | Effect.HANDOFF):
        return
    if not any(map(names.finiteness, nodes.mentioned_names(run.statement))):
        run.emit_unknown(May.CLEAR, "a clear stands under a test that could not be worked out")


@dataclass
class _Choice:
    run: Run
    for_flag: bool | None
    for_data: bool
    governed: int

    def settle(self, truth: Condition) -> bool:
        if truth.operands:
            return self._settle_all(truth)
        if truth.flag and self.governed & _DECIDING:
            guards_event = bool(self.governed & _GUARDED)
            self.run.note_decision(truth.flag, guards_event=guards_event)
        if truth.value is not None:
            return truth.value
        if not truth.flag:
            return self.for_data
        wanted = True if self.for_flag is None else self.for_flag != truth.negated
        return self.run.settle(truth.flag, wanted) != truth.negated

    def _settle_all(self, truth: Condition) -> bool:
        for_flag = None if self.for_flag is None else self.for_flag != truth.negated
        inner = _Choice(self.run, for_flag, self.for_data != truth.negated, self.governed)
        neutral = _Choice(self.run, True, True, self.governed)
        # Beside a known period, an unknown operand leaves the decision to the period.
        paced = any(o.periods and by_its_period(o) is not None for o in truth.operands)
        holds = all(
            (neutral if paced and not operand.periods else inner).settle(operand)
            for operand in truth.operands
        )
        return holds != truth.negated
