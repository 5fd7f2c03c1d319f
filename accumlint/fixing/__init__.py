"""Fixes: moves on statements, as edits of the text, and the proof that they hold."""
