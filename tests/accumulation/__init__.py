"""`accumlint accumulate`, which converts a plain loop into one that accumulates."""
