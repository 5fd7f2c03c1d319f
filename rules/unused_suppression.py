"""A suppression comment suppresses nothing.

## Why it matters

A comment that outlives its finding hides the next real one on that line.

## When it stays silent

- The comment names an opt-in rule that is not selected.
- It is a `noqa` comment for another linter's codes.

## Fix

None: remove the comment.
"""

CODE = "ACC002"
OPT_IN = True
