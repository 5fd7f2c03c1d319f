"""Observing a script: a subprocess records plain events, and the linter's rules judge them.

`child` runs the script under `hooks`, which make `records`. Only that side imports torch. In the
parent, `process` collects the records, `reconstruction` makes a `Timeline` of them, `judgement`
sets its faults beside the static findings, and `report` prints the result.
"""
