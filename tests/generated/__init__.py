"""The linter against PyTorch, on generated loops. docs/differential.md has the method."""
