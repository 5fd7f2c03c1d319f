"""Training libraries: what their calls stand for, and `fixtures/frameworks` run on them."""
