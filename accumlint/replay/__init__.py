"""Running a file's training code on symbolic values, once for each way through it."""
