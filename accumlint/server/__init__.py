"""The language server. It speaks the protocol here and analyses in worker processes."""
