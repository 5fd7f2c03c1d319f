"""The built-in rules: one module each, whose docstring is its page."""
