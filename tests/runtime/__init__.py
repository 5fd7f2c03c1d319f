"""`accumlint verify`, which runs loops on PyTorch."""
