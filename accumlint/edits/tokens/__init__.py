"""Weighing micro-batches by their tokens, for ACC203's fix and for `accumulate`."""
