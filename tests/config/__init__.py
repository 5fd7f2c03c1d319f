"""Which rules and settings apply to a file."""
