"""The process that imports a library, runs loops on it and records their updates."""

SAMPLES = 32
# No output comes near it, so the slope of an L1 loss is 1 throughout a run.
TARGET = -100.0
