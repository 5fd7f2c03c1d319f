"""The loops of `fixtures/frameworks`, run on the libraries that they were written for."""
