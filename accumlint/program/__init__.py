"""A parsed file, lowered once to the small form that the replay runs."""
