"""The language server. It speaks the protocol here and analyses in a process of its own."""
