"""Comparing a script's accumulation with one large batch.

A sound accumulation does not depend on how a window's samples are dealt into micro-batches. So the
script is run up to one update several times, as `trials`. `planning` finds that window in the
observed run, `capture`, `dealing` and `stillness` act within a trial's process, and `comparison`
turns the gradients into a verdict.
"""
