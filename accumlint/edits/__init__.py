"""Moves on statements, as edits of the text. The checker proves them."""
