"""Correct loops whose counts, flags and divisions are kept in less obvious places."""

from rules.harness import Case, cases

LOOP = """
{set_up}

for i, (x, y) in enumerate(loader):
    {backward}
    if {guard}:
        optimizer.step()
        optimizer.zero_grad()
"""
BACKWARD = "(criterion(model(x), y) / accum).backward()"
GUARD = "(i + 1) % accum == 0"
CLOCK = """\
class Clock:
    ticks = 0

    def is_due(self):
        {owner}.ticks += 1
        return Clock.ticks % accum == 0

clock = Clock()"""
DECORATED = "@averaged\ndef loss_of(x, y):\n    return criterion(model(x), y)"
DECORATOR = """\
def averaged(function):
    def wrapper(*args):
        return function(*args) / accum

    return wrapper
"""


def loop(set_up="", backward=BACKWARD, guard=GUARD):
    return LOOP.format(set_up=set_up, backward=backward, guard=guard)


test_correct_loops = cases(
    Case("a count on type(self)", loop(CLOCK.format(owner="type(self)"), guard="clock.is_due()")),
    Case(
        "a count on __class__", loop(CLOCK.format(owner="self.__class__"), guard="clock.is_due()")
    ),
    Case(
        "a count in a default argument",
        loop("def is_due(n=[0]):\n    n[0] += 1\n    return n[0] % accum == 0", guard="is_due()"),
    ),
    Case("a decorator that divides", loop(DECORATOR + DECORATED, "loss_of(x, y).backward()")),
    Case(
        "an imported decorator that divides",
        loop(
            "from scaling import divided_by\n" + DECORATED.replace("averaged", "divided_by(accum)"),
            "loss_of(x, y).backward()",
        ),
        files={"scaling.py": "def divided_by(n):\n    return lambda f: lambda *args: f(*args) / n"},
    ),
    Case(
        "a division in place, under another name",
        loop(backward="loss = criterion(model(x), y); part = loss; part /= accum; loss.backward()"),
    ),
    Case(
        "a flag that is taken out of a dict",
        """
        todo = {"clear": True}
        for i, (x, y) in enumerate(loader):
            if todo.pop("clear", False):
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                todo["clear"] = True
        """,
    ),
    Case(
        "a flag that is taken out of a list",
        """
        todo = ["clear"]
        for i, (x, y) in enumerate(loader):
            while todo:
                todo.pop()
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                todo.append("clear")
        """,
    ),
    Case(
        "a count that an earlier loop has left",
        """
        step = 0

        def warm_up(optimizer):
            global step
            for x, y in loader:
                (criterion(model(x), y) / 4).backward()
                if (step + 1) % 4 == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                step += 1

        def train(optimizer):
            global step
            for x, y in loader:
                (criterion(model(x), y) / 4).backward()
                if (step + 1) % 4 == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                step += 1

        warm_up(make_optimizer())
        train(make_optimizer())
        """,
    ),
)

test_a_pace_that_was_not_read_gets_no_clear_on_every_batch = cases(
    Case(
        "the step is picked from a list",
        """
        def update():
            optimizer.step()

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()  # error: ACC102
            {True: update, False: lambda: None}[(i + 1) % accum == 0]()
        """,
        no_fix=True,
        obstacle="may make the loop accumulate",
    ),
)

test_a_flag_that_is_never_lowered_is_not_passed = cases(
    Case(
        "the scheduler steps on every micro-batch after the first window",
        """
        stepped = False
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                stepped = True
            if stepped:
                scheduler.step()  # note: ACC003
        """,
        select=("ACC003",),
        no_fix=True,
    ),
)
