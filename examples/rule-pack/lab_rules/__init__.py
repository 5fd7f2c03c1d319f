"""House rules for accumlint: each module is one rule."""
