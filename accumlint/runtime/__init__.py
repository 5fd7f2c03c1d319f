"""The reference runtime: runs training loops in PyTorch to see what they really do.

This is the only package that imports torch, and `accumlint check` never imports it.
"""
