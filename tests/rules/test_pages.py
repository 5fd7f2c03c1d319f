"""Each rule has a page, and the examples on its page are true."""

import re
import runpy
from pathlib import Path

import pytest
import torch

from accumlint.checker.linter import check_source
from accumlint.config.catalogue import built_in_rules
from accumlint.config.context import Context
from accumlint.text.source import Source

from .harness import DEFAULT_CODES

HERE = Path(__file__).parent
RULES = {rule.code: rule for rule in built_in_rules()}
HOUSEKEEPING = {"ACC001", "ACC002", "ACC003"}
# These need a process group or MXNet, on which `tests/frameworks` runs the same faults.
NEED_MORE_THAN_TORCH = {"ACC604", "ACC605", "ACC701"}
RAISE = {"ACC304": "No inf checks were recorded", "ACC603": "modified by an inplace operation"}
ONLY_COST_MEMORY = {"ACC601", "ACC602"}

# The names that examples take for granted. 103 batches leave a short last window, and reach past
# a schedule's 100th step.
PRELUDE = """\
import torch

torch.manual_seed(0)
accum, steps = 4, 110
model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)).double()
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
criterion = torch.nn.CrossEntropyLoss()
scaler = torch.amp.GradScaler("cpu")
inputs = 10 * torch.randn(824, 3, dtype=torch.float64)
labels = torch.randint(2, (824,)).masked_fill(torch.rand(824) < 0.1, -100)
dataset = torch.utils.data.TensorDataset(inputs, labels)
loader = torch.utils.data.DataLoader(dataset, batch_size=8, shuffle=True)
"""


@pytest.fixture
def on_one_thread():
    """On tensors this small, waiting for other threads takes far longer than the arithmetic."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def each(codes):
    return pytest.mark.parametrize("code", sorted(codes))


def examples(code):
    faulty, correct = re.findall(r"^```python\n(.*?)^```", RULES[code].page, re.M | re.S)
    return PRELUDE + faulty, PRELUDE + correct


def codes_found(text, code):
    report = check_source(Source(text), Context(DEFAULT_CODES | {code}))
    assert report.loops
    return [finding.code for finding in report.findings]


def trained_weights(text):
    names = {"windows": _windows()} if "windows" in text else {}
    exec(text, names)
    trained = names.get("average", names["model"])
    return torch.nn.utils.parameters_to_vector(trained.parameters())


def _windows():
    names = {}
    exec(PRELUDE, names)
    batches, accum = list(names["loader"]), names["accum"]
    return [batches[start : start + accum] for start in range(0, len(batches) - accum, accum)]


def test_the_manual_is_current():
    script = runpy.run_path(HERE.parents[1] / "docs" / "make_rules_page.py")
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["render"](), "run `python docs/make_rules_page.py`"


@each(RULES)
def test_the_page_has_its_sections(code):
    example = [] if code in HOUSEKEEPING else ["Example"]
    headings = re.findall(r"^## (.*)", RULES[code].page, re.M)
    assert headings == ["Why it matters", *example, "When it stays silent", "Fix"]
    assert RULES[code].summary.endswith(".")


@each(RULES.keys() - HOUSEKEEPING)
def test_only_the_first_example_has_the_fault(code):
    faulty, correct = examples(code)
    assert codes_found(faulty, code) == [code]
    assert codes_found(correct, code) == []


@pytest.mark.usefixtures("on_one_thread")
@pytest.mark.filterwarnings("ignore:Detected call of `lr_scheduler.step")
@each(RULES.keys() - HOUSEKEEPING - NEED_MORE_THAN_TORCH)
def test_the_examples_run_as_the_page_says(code):
    faulty, correct = examples(code)
    weights = trained_weights(correct)
    assert weights.isfinite().all()
    assert not weights.equal(trained_weights(PRELUDE))
    if code in RAISE:
        with pytest.raises((AssertionError, RuntimeError), match=RAISE[code]):
            trained_weights(faulty)
    else:
        trains_alike = torch.allclose(weights, trained_weights(faulty), rtol=0, atol=1e-12)
        assert trains_alike == (code in ONLY_COST_MEMORY)
