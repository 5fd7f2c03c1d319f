import os
import sys

if __name__ == "__main__":
    # `python -m` puts the user's project first, and its own `random.py` must not be run.
    if sys.path and sys.path[0] == os.getcwd():  # noqa: PTH109 (importing pathlib could run it)
        del sys.path[0]

    from accumlint.cli import main

    main(prog_name="accumlint")
