"""The Python API, rule packs, and the names that they rely on."""
