"""How selectors combine, on a catalogue that does not change when rules are added."""

from types import SimpleNamespace

import pytest

from accumlint.config import catalogue
from accumlint.config.selection import Selection, UnknownRuleError, prefixes, select_codes

RULES = [
    SimpleNamespace(code="ACC101", name="zero-grad-in-window", default=True),
    SimpleNamespace(code="ACC106", name="unflushed-tail", default=False),
    SimpleNamespace(code="ACC201", name="missing-loss-scaling", default=True),
]


@pytest.fixture(autouse=True)
def small_catalogue(monkeypatch):
    for listing in ("built_in_rules", "rules"):
        monkeypatch.setattr(catalogue, listing, lambda: RULES)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        pytest.param({}, "ACC101 ACC201", id="defaults"),
        pytest.param({"select": ["ACC1"]}, "ACC101 ACC106", id="a prefix takes opt-in rules"),
        pytest.param({"select": ["ALL"]}, "ACC101 ACC106 ACC201", id="all"),
        pytest.param({"select": ["acc201", "Unflushed-Tail"]}, "ACC106 ACC201", id="any case"),
        pytest.param({"extend_select": ["ACC106"]}, "ACC101 ACC106 ACC201", id="extend"),
        pytest.param({"ignore": ["ACC1"]}, "ACC201", id="ignore"),
        pytest.param({"select": ["ACC1"], "ignore": ["ACC106"]}, "ACC101", id="narrow ignore"),
        pytest.param({"select": ["ACC101"], "ignore": ["ACC1"]}, "ACC101", id="narrow select"),
        pytest.param({"select": ["unflushed-tail"], "ignore": ["ACC106"]}, "", id="tie"),
    ],
)
def test_selection(options, codes):
    layer = Selection(**{key: prefixes(words) for key, words in options.items()})
    assert select_codes(RULES, layer) == frozenset(codes.split())


@pytest.mark.parametrize(
    ("word", "nearest"),
    [
        ("ACC211", "ACC201 (missing-loss-scaling)"),
        ("AC106", "ACC106 (unflushed-tail)"),
        ("zero_grad", "ACC101 (zero-grad-in-window)"),
    ],
)
def test_an_unknown_selector_names_the_nearest_rule(word, nearest):
    with pytest.raises(UnknownRuleError) as raised:
        prefixes([word])
    assert str(raised.value) == f"unknown rule '{word}'; the nearest is {nearest}"
