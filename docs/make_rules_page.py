"""Write `docs/rules.md` from the rules' docstrings: `python docs/make_rules_page.py`."""

import re
from pathlib import Path

from accumlint.config.catalogue import Rule, built_in_rules

PAGE = Path(__file__).with_name("rules.md")

INTRODUCTION = """\
<!-- Generated from the docstrings in rules/ by `python docs/make_rules_page.py`. -->

# Rules

A *window* is the run of micro-batches between two optimizer updates, and N is its length. A
configurable N counts as accumulation even if its default is 1. `accumlint explain ACC101` prints
one rule's page, and `--extend-select ACC106` turns on an opt-in rule.
[Frameworks](frameworks.md) says what the rules mean under each library.

| Severity | Meaning |
|---|---|
| error | Training certainly differs from what the loop is written to do, or crashes. |
| warning | Very likely wrong, or wrong by little. |
| note | A cost or a convention. By default it does not fail the run. |

Most fixes change what is trained, which is their purpose. A *safe* fix (`--fix`) is the one right
repair that the source shows. An *unsafe* one (`--fix --unsafe-fixes`) rests on something that the
source does not show, or shifts a tuned learning rate.

| Code | Name | Default | Finds |
|---|---|---|---|
"""


def render() -> str:
    rules = built_in_rules()
    return INTRODUCTION + "".join(map(_row, rules)) + "".join(map(_section, rules))


def _row(rule: Rule) -> str:
    link = f"[{rule.name}](#{rule.name}-{rule.code.lower()})"
    return f"| {rule.code} | {link} | {'on' if rule.default else 'opt-in'} | {rule.summary} |\n"


def _section(rule: Rule) -> str:
    """The rule's page, with its headings one level down and the comments in its examples kept."""
    return "\n" + re.sub(
        r"^```.*?^```|^#",
        lambda match: "##" if match[0] == "#" else match[0],
        rule.page,
        flags=re.MULTILINE | re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
