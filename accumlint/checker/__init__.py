"""One source from text to findings: replay it, run the rules, and prove their fixes."""
