"""Each rule has cases, in the file that is named after it."""

from importlib import import_module

import pytest

from accumlint.config.catalogue import built_in_rules

# ACC002 has no `check`: it is a result of applying suppression comments, and is tested with them.
ELSEWHERE = {"ACC002": "text.test_suppression"}


@pytest.mark.parametrize("rule", built_in_rules(), ids=lambda rule: rule.name)
def test_each_rule_has_a_case_in_its_own_file(rule):
    module = import_module(ELSEWHERE.get(rule.code, f"{__package__}.test_{rule.file.stem}"))
    tests = [value for name, value in vars(module).items() if name.startswith("test_")]
    cases = [case for test in tests for case in getattr(test, "cases", ())]
    assert rule.code in {code for case in cases for _, code, _ in case.expected}
