"""A static linter for gradient accumulation in training loops."""
