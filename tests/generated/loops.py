"""From a design to its source: the loops and guards around the statements."""

from .callers import called
from .decorators import write_pacing, write_pass_through
from .guards import guard_of
from .quantities import micro_batch
from .script import Script, under
from .statements import write_length, write_statements
from .wrappers import wrapped


def files_of(design):
    """Each file's text, by its name."""
    script = Script(design)
    write_pass_through(design, script)
    n = write_length(design, script)
    write_pacing(design, script, n)
    write_statements(design, script, n)
    loop = (_inner_loop if design.has_inner_loop else _flat_loop)(design, script, n)
    if design.has_epochs:
        epoch = [*script.at["epoch_start"], *loop, *script.at["epoch_end"]]
        epoch = script.as_helper("run_epoch", epoch) if design.epoch_helper == "yes" else epoch
        loop = under("for epoch in range($epochs)", epoch + script.at["after_epoch"])
    loop = called(design, script, loop + script.at["after_loop"])
    average = "$ema.module" if design.average == "torch" else "$ema"
    return script.files(loop, None if design.average_at == "nowhere" else average)


def _micro_batch(design, script):
    at = script.at
    work = at["forward"] + at["before_backward"] + at["backward"]
    if design.protection == "out_of_memory":
        skip = ["$model.zero_grad()", "continue"]
        work = under("try", work) + under("except torch.OutOfMemoryError", skip)
    return at["top"] + wrapped(design, "micro_batch", work) + at["after_backward"]


def _update(design, script):
    update = script.at["before_step"] + script.at["step"] + script.at["after_step"]
    update = wrapped(design, "update", update)
    return script.as_helper("apply_update", update) if design.update_helper == "yes" else update


def _batch_body(design, script, body):
    return script.as_helper("train_step", body) if design.batch_helper == "yes" else body


def _flat_loop(design, script, n):
    if design.guard == "none":
        body = script.at["window_start"] + _micro_batch(design, script) + _update(design, script)
        body = _batch_body(design, script, body + script.at["end"])
    else:
        body = _guarded_body(design, script, n)
    budget = "$max_steps" if design.guard == "none" else f"$max_steps * {n}"
    if design.driver.startswith("while"):
        script.put("setup", ["$iteration = 0"])
        body = ["$iteration += 1", *body]
    match design.driver:
        case "enumerate":
            return under("for i, (x, y) in enumerate($loader)", body)
        case "enumerate_from_one":
            return under("for i, (x, y) in enumerate($loader, start=1)", body)
        case "zip_range":
            return under("for i, (x, y) in zip(range(len($loader)), $loader)", body)
        case "index_range":
            loop = under("for i in range(len($loader))", ["x, y = next(batches)", *body])
            return ["batches = iter($loader)", *loop]
        case "plain":
            return under("for x, y in $loader", body)
        case "range":
            return under(f"for i in range({budget})", _fetch(design, script) + body)
        case "range_from_one":
            return under(f"for i in range(1, {budget} + 1)", _fetch(design, script) + body)
        case "while":
            return under(f"while $iteration < {budget}", _fetch(design, script) + body)
    stop = under(f"if $iteration >= {budget}", ["break"])
    return under("while True", under("for x, y in $loader", stop + body) + stop)


def _guarded_body(design, script, n):
    guard, update = guard_of(design, n), _update(design, script)
    script.put("setup", guard.start)
    if design.tail.endswith("flush"):
        script.at["epoch_end"][:0] = under("if $count > 0", update + guard.reset)
    opening = script.at["window_start"]
    opening = under(f"if {guard.opens}", opening) if opening else []
    update = script.at["held"] + update + guard.reset
    test = guard.before_test
    match "decorator" if design.is_paced else design.guard_style:
        case "decorator":
            test = update
        case "if":
            test = test + under(f"if {guard.closes}", update)
        case "flag":
            test = [*test, f"do_update = {guard.closes}", *under("if do_update", update)]
        case "waiting_flag":
            test = [*test, f"is_waiting = {guard.waits}", *under("if not is_waiting", update)]
        case "continue":
            test = test + under(f"if {guard.waits}", ["continue"]) + update
        case "else":
            test = test + under(f"if {guard.waits}", ['print("waiting")']) + under("else", update)
        case "predicate":
            call = script.call_of("should_update", [f"return {guard.closes}"])
            test = test + under(f"if {call}", update)
        case "handed":
            test = under("if do_update", update)
    test = wrapped(design, "guard", test)
    body = opening + _micro_batch(design, script) + test + script.at["end"] + guard.after_test
    handed = [*guard.before_test, f"do_update = {guard.closes}"]
    return (handed if design.guard_style == "handed" else []) + _batch_body(design, script, body)


def _inner_loop(design, script, n):
    body = _batch_body(design, script, _micro_batch(design, script) + script.at["end"])
    window = script.at["window_start"] + _window(design, script, n, body) + _update(design, script)
    if design.splits_batches:
        return under("for xs, ys in $loader", window)
    return under("for step in range($max_steps)", window)


def _window(design, script, n, body):
    size = [f"size = len(xs) // {n}"]
    match design.driver:
        case "chunk":
            return under(f"for x, y in zip(xs.chunk({n}), ys.chunk({n}))", body)
        case "split":
            return size + under("for x, y in zip(xs.split(size), ys.split(size))", body)
        case "strided":
            part = f"start : start + {micro_batch(design)}"
            header = f"for start in range(0, len(xs), {micro_batch(design)})"
            return under(header, [f"x, y = xs[{part}], ys[{part}]", *body])
        case "slices":
            part = "j * size : (j + 1) * size"
            return size + under(f"for j in range({n})", [f"x, y = xs[{part}], ys[{part}]", *body])
    fetch = _fetch(design, script)
    match design.driver:
        case "inner_range":
            return under(f"for _ in range({n})", fetch + body)
        case "inner_while":
            return ["j = 0", *under(f"while j < {n}", ["j += 1", *fetch, *body])]
        case "inner_islice":
            script.imports.add("import itertools")
            return under(f"for x, y in itertools.islice($batches, {n})", body)
    taken = f"window = [{fetch[0].removeprefix('x, y = ')} for _ in range({n})]"
    return [taken, *under("for x, y in window", body)]


def _fetch(design, script):
    """The lines that put the next batch of an endless run into `x, y`."""
    take, restart = ["x, y = next($batches)"], ["$batches = iter($loader)"]
    match design.fetch:
        case "new_iterator":
            return ["x, y = next(iter($loader))"]
        case "first_of_loop":
            return under("for x, y in $loader", ["break"])
        case "itertools_cycle":
            script.imports.add("import itertools")
            script.put("setup", ["$batches = itertools.cycle($loader)"])
            return take
        case "generator":
            forever = under("while True", ["yield from loader"])
            script.define("forever", under("def forever(loader)", forever))
            script.put("setup", ["$batches = forever($loader)"])
            return take
    script.put("setup", restart)
    if design.fetch == "default":
        again = under("if batch is None", [*restart, "batch = next($batches)"])
        return ["batch = next($batches, None)", *again, "x, y = batch"]
    return under("try", take) + under("except StopIteration", restart + take)
