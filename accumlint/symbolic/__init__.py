"""Symbolic values and the operations on them, shared by the frameworks and the replay."""
