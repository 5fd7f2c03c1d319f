"""`accumlint explain`."""

from collections.abc import Sequence

import click

from accumlint.cli.terminal import show
from accumlint.config.catalogue import Rule, rules
from accumlint.config.selection import find_rule
from accumlint.reports.text import Style, paint


@click.command()
@click.argument("code", required=False)
def explain(code: str | None) -> None:
    """Print a rule's page, or list the rules.

    CODE is a rule's code (ACC101) or its name (zero-grad-in-window).
    """
    if code is None:
        show(_listing(rules()))
        return
    show(find_rule(code, rules()).page.strip() + "\n")


def _listing(listed: Sequence[Rule]) -> str:
    name_width = max(len(rule.name) for rule in listed)
    return "".join(
        f"{paint(rule.code, Style.BOLD)}  {rule.name:{name_width}}  {rule.summary}"
        f"{'' if rule.default else ' (opt-in)'}\n"
        for rule in listed
    )
