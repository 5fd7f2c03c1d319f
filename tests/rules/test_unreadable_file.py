"""ACC001: a file could not be read or parsed, so its loops were not checked."""

from .harness import Case, cases

test_faults = cases(
    Case(
        "a file that does not parse",
        """
        for x, y in loader:
            loss.backward(]  # error: ACC001
        """,
        no_fix=True,
    ),
)
