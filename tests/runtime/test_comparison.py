"""`accumlint verify SCRIPT`: whether the accumulation is the same as one large batch."""

import json
from pathlib import Path
from textwrap import dedent

import pytest
from commands import accumlint, last_line, notebook_of, write
from forking import can_train_in_a_fork

from accumlint.runtime.observing import writers

from .test_verify_script import CLEARED_EARLY, UNSCALED
from .test_verify_script_processes import LOOP, SETUP

pytestmark = pytest.mark.usefixtures("in_scratch_directory", "in_a_fork")

MEAN = "F.cross_entropy(model(x), y) / accum"
SUM = "F.cross_entropy(model(x), y, reduction='sum')"
WINDOW_SIZE = "int(sum(map(len, [y, y, y])))"
MODEL = "nn.Linear(5, 7), nn.Tanh()"
DATA = "TensorDataset(torch.randn(96, 5), torch.randint(3, (96,)))"
CLIP = "nn.utils.clip_grad_norm_(model.parameters(), 0.01)"
STEP = "        optimizer.step()\n"
JITTERED = """\
import random
class Jittered(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + torch.randn(5) + random.random(), y
"""


def script(loss=MEAN, layers=MODEL, loop=LOOP, setup=SETUP):
    return setup.replace(MODEL, layers) + dedent(loop).replace(MEAN, loss)


def compared(text, *arguments):
    write(text)
    run = accumlint("verify", "train.py", "--output-format=json", "--updates=2", *arguments)
    report = json.loads(run.stdout)
    assert report["error"] is None, run.stderr
    return run.exit_code, report["comparison"], report


SAME = {
    "a mean": script(),
    "a sum": script(SUM),
    "a sum over the window's size": script(f"{SUM} / {WINDOW_SIZE}"),
    "a sum over labels that were counted before a shift": script(f"{SUM} / eval('12 + 12')"),
    "a weight that equals 1/N": script(f"(1 / 3) * {MEAN}"),
    "label smoothing": script("F.cross_entropy(model(x), y, label_smoothing=0.1) / accum"),
    "dropout": script(layers=f"{MODEL}, nn.Dropout(0.5)"),
    "no seed, and a shuffle": script()
    .replace("torch.manual_seed(0)\n", "")
    .replace("=4)", "=4, shuffle=True)"),
    "random augmentation": script(
        setup=SETUP.replace("loader =", f"{JITTERED}loader =").replace(
            DATA, DATA.replace("TensorDataset", "Jittered")
        )
    ),
    "a peek at the loader": script(loop=f"next(iter(loader))\n{LOOP}"),
    "a clip of the whole sum": script(loop=LOOP.replace(STEP, f"        {CLIP}\n{STEP}")),
    "gradients that are divided afterwards": script(
        loop=UNSCALED.replace(STEP, f"        for p in model.parameters(): p.grad /= accum\n{STEP}")
    ),
    "a sum whose gradients are divided by a count": script(
        SUM,
        loop=LOOP.replace(
            STEP, f"        for p in model.parameters(): p.grad /= accum * len(y)\n{STEP}"
        ),
    ),
    "a rate that is divided instead": script(
        loop=UNSCALED, setup="accum = 3\n" + SETUP.replace("lr=0.1", "lr=0.1 / accum")
    ),
    "a batch that is cut up": script(
        loop="""\
        accum = 2
        for xs, ys in loader:
            for x, y in zip(xs.chunk(accum), ys.chunk(accum)):
                (F.cross_entropy(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """
    ),
}
DIFFERS = {
    "its own number of tokens": script("F.cross_entropy(model(x), y, ignore_index=0) / accum"),
    "its own class weights": script(
        "F.cross_entropy(model(x), y, torch.tensor([1., 9, 3])) / accum"
    ),
    "3 times too large": script(loop=UNSCALED),
    "3 times too small": script(f"{MEAN} / accum"),
    "makes it 3 times too small": script(f"{SUM} / {WINDOW_SIZE} / accum"),
    "cleared before the step": script(loop=CLEARED_EARLY),
    "the last update's gradient": script(loop=LOOP.replace("        optimizer.zero_grad()\n", "")),
    "partial sums are clipped": script(loop=LOOP.replace("    if (i", f"    {CLIP}\n    if (i")),
    "no plain mean or sum": script("F.cross_entropy(model(x), y).pow(2) / accum"),
}
NOT_COMPARED = {
    "no `DataLoader`": script(
        loop=f"loader = [(torch.randn(4, 5), torch.randint(3, (4,))) for _ in range(9)]\n{LOOP}"
    ),
    "does not show whether the loss is divided": script("model(x).square().sum() / eval('7')"),
    "more than one micro-batch": script().replace("accum = 3", "accum = 1"),
    "random numbers": script("F.cross_entropy(model(x + torch.randn_like(x)), y) / accum"),
    "which of the loader's batches": script(
        loop=LOOP.replace(
            "enumerate(loader):\n", "enumerate(loader, -1):\n    if i < 0: continue\n"
        )
    ),
    "does not change with the loader's samples": script(
        "F.cross_entropy(model(torch.ones(4, 5)), torch.ones(4).long()) / accum"
    ),
    "`IterableDataset`": script(
        loop="class Stream(torch.utils.data.IterableDataset):\n"
        f"    def __iter__(self): return iter({DATA})\n"
        f"loader = DataLoader(Stream(), batch_size=4)\n{LOOP}"
    ),
    "the same weights": script().replace(
        "manual_seed(0)", "manual_seed(__import__('os').getpid())"
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_a_sound_loop_is_the_same(name):
    _, comparison, _ = compared(SAME[name])
    assert comparison["verdict"] == "same", comparison
    assert comparison["relative_error"] < 1e-5


@pytest.mark.parametrize("cause", DIFFERS)
def test_a_faulty_loop_differs_and_the_cause_is_named(cause):
    status, comparison, _ = compared(DIFFERS[cause])
    assert (status, comparison["verdict"]) == (1, "differs"), comparison
    assert cause in comparison["reason"]
    assert comparison["relative_error"] > 0.01


@pytest.mark.parametrize("reason", NOT_COMPARED)
def test_what_cannot_be_compared_is_not_passed(reason):
    status, comparison, _ = compared(NOT_COMPARED[reason])
    assert (status, comparison["verdict"], comparison["cosine"]) == (0, "not compared", None)
    assert reason in comparison["reason"]


def test_the_figures_are_those_of_a_large_batch_trained_apart():
    text = DIFFERS["its own number of tokens"]
    scope = {}
    exec(SETUP, scope)
    torch, model, (x, y) = scope["torch"], scope["model"], scope["loader"].dataset[:12]

    def gradient(size):
        pairs = zip(x.split(size), y.split(size), strict=True)
        loss = sum(scope["F"].cross_entropy(model(a), b, ignore_index=0) for a, b in pairs)
        parts = torch.autograd.grad(loss * size / 12, list(model.parameters()))
        return torch.cat([part.flatten() for part in parts])

    own, large = gradient(4), gradient(12)
    _, comparison, _ = compared(text)
    expected = (own - large).norm() / large.norm(), own.norm() / large.norm()
    found = comparison["relative_error"], comparison["norm_ratio"]
    assert found == pytest.approx([float(each) for each in expected], rel=1e-4)


def test_batch_norm_explains_a_difference_but_hides_no_fault():
    layers = f"{MODEL}, nn.BatchNorm1d(7)"
    status, comparison, _ = compared(script(layers=layers))
    assert (status, comparison["verdict"]) == (0, "explained")
    status, comparison, _ = compared(
        script("F.cross_entropy(model(x), y, ignore_index=0) / accum", layers)
    )
    assert (status, comparison["verdict"]) == (1, "differs")


def test_in_batch_negatives_explain_a_difference():
    loss = "F.cross_entropy(model(x) @ model(x + 1).T, torch.arange(len(x))) / accum"
    status, comparison, _ = compared(script(loss))
    assert (status, comparison["verdict"]) == (0, "explained")


def test_regrouping_decides_where_the_whole_batch_does_not_fit():
    def fixed_shape(text):
        return compared(text.replace("model(x)", "model(x.view(4, 5))"))[1]

    assert "one batch of them failed" in fixed_shape(script())["reason"]
    assert fixed_shape(DIFFERS["its own class weights"])["verdict"] == "differs"


def test_the_fixed_code_is_compared_too():
    write(script(loop=UNSCALED))
    run = accumlint("verify", "train.py")
    assert "(relative error 2, cosine 1.00, norm ratio 3): the loss's factor" in run.stdout
    written, fixed = run.stdout.splitlines()[-2:]
    assert written.endswith("Large batch: differs, 2 off.")
    assert fixed.startswith("Once fixed: No fault seen in 4 updates on cpu. Large batch: same, ")


@pytest.mark.parametrize(
    ("loss", "verdict"), [("loss / n", "same"), ("loss / n ** 0.5", "differs")]
)
def test_against_the_users_own_large_batch_needs_no_loader(loss, verdict):
    text = SETUP + dedent(f"""\
        n = int(sys.argv[1])
        for xs, ys in zip(torch.randn(4, 8, 5), torch.randint(3, (4, 8))):
            for x, y in zip(xs.chunk(n), ys.chunk(n)):
                loss = F.cross_entropy(model(x), y)
                ({loss}).backward()
            optimizer.step()
            optimizer.zero_grad()
        """)
    _, comparison, _ = compared(text, "--against", "1", "--", "4")
    assert comparison["verdict"] == verdict
    assert comparison["norm_ratio"] == pytest.approx(1 if verdict == "same" else 2, rel=1e-4)


@pytest.mark.parametrize(("spent", "verdict"), [("0", "same"), ("size", "not compared")])
def test_against_a_run_that_draws_other_samples(spent, verdict):
    text = SETUP + dedent(f"""\
        size, (xs, ys) = int(sys.argv[1]), loader.dataset.tensors
        torch.rand({spent})
        for _ in range(4):
            for _ in range(8 // size):
                chosen = torch.randint(96, (size,))
                (F.cross_entropy(model(xs[chosen]), ys[chosen]) * size / 8).backward()
            optimizer.step()
            optimizer.zero_grad()
        """)
    status, comparison, _ = compared(text, "--against", "8", "--", "2")
    assert (status, comparison["verdict"]) == (0, verdict), comparison


def test_against_names_token_counts_although_the_padding_differs():
    text = SETUP + dedent("""\
        size, model[0] = int(sys.argv[1]), nn.Embedding(9, 7)
        optimizer = torch.optim.SGD(model.parameters())
        rows = [torch.randint(1, 3, (1 + 3 * n,)) for n in range(4)]
        for _ in range(4):
            for start in range(0, 4, size):
                x = nn.utils.rnn.pad_sequence(rows[start : start + size], batch_first=True)
                (F.cross_entropy(model(x).mT, x, ignore_index=0) * size / 4).backward()
            optimizer.step()
            optimizer.zero_grad()
        """)
    _, comparison, _ = compared(text, "--against", "4", "--", "2")
    assert comparison["verdict"] == "differs", comparison
    assert "its own number of tokens" in comparison["reason"]


def test_a_module_with_relative_imports():
    write("ACCUM = 3\n", "lab/settings.py")
    write(script().replace("accum = 3", "from .settings import ACCUM as accum"), "lab/train.py")
    run = accumlint("verify", "-m", "lab.train")
    assert "Large batch: same" in last_line(run.stdout), run.output
    assert "no Python file for the module" in accumlint("verify", "-m", "lab.absent").stderr


def test_a_notebook_is_run_without_its_magics_and_named_by_its_cells():
    write(
        notebook_of(f"%matplotlib inline\n!touch made\n{SETUP}".encode(), UNSCALED.encode()),
        "a.ipynb",
    )
    run = accumlint("verify", "a.ipynb")
    assert (run.exit_code, "a.ipynb:cell 2:3  backward" in run.stdout) == (1, True), run.output
    assert "Large batch: same" in last_line(run.stdout)
    assert not Path("made").exists()


def test_skipped_steps_are_no_updates():
    scaled = dedent("""\
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, backoff_factor=2.0**-60)
        for i, (x, y) in enumerate(loader):
            scaler.scale(F.cross_entropy(model(x), y) * 1e4 / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """)
    for fused in ("", ", fused=True"):
        write(script(loop=scaled).replace("lr=0.1", f"lr=1e-6{fused}"))
        summary = last_line(accumlint("verify", "train.py").stdout)
        assert "4 updates on cpu, besides 1 that the scaler skipped. Large batch: same" in summary


@pytest.mark.parametrize(("seconds", "said"), [(0.5, "had written"), (60, "half written")])
@pytest.mark.skipif(not can_train_in_a_fork(), reason="only a fork inherits the shorter patience")
def test_a_thread_that_writes_is_waited_for(monkeypatch, seconds, said):
    monkeypatch.setattr(writers, "_PATIENCE_SECONDS", 2 if seconds < 2 else 0.1)
    saving = dedent(f"""\
        import threading, time
        stream, stepped = open("best.pt", "w"), threading.Event()
        def save():
            stepped.wait()
            time.sleep({seconds})
            with stream:
                stream.write("whole")
        threading.Thread(target=save).start()
        """)
    last = f"{STEP}        if i == 5: stepped.set()\n"
    _, _, report = compared(script(loop=saving + LOOP.replace(STEP, last)), "--no-compare")
    assert said in report["remark"] and "best.pt" in report["remark"]
    assert Path("best.pt").read_text() == ("whole" if seconds < 2 else "")
