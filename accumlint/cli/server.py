"""`accumlint server`."""

import sys

import click


@click.command()
# Several clients add this flag to every server's command.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def server() -> None:
    """Run the language server.

    An editor starts this command, and speaks to it over standard input and output.
    """
    from accumlint.server.handlers import serve

    sys.exit(0 if serve() else 1)
