"""Cutting text down to fit a column or a message."""


def truncated(text: str, longest: int) -> str:
    """At most `longest` characters, of which the last three are "..." if any were cut."""
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
