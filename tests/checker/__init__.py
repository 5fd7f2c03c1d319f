"""One source from text to findings and proved fixes."""
