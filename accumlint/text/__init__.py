"""Files as text, and findings as plain data. Nothing here parses Python."""
