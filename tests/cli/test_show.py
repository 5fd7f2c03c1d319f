"""`accumlint show`: what a loop was taken to do."""

import pytest
from commands import CORRECT, UNCLEARED, accumlint, last_line, notebook_of, write

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

WITH_SCALER = """\
def train(model, loader, optimizer, scaler, scheduler, args):
    for i, batch in enumerate(loader):
        loss = model(batch) / args.accum
        if args.fp16:
            scaler.scale(loss).backward()
        else:
            loss.backward()
        if (i + 1) % args.accum == 0:
            if args.fp16:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
"""


def show(content, *options, name="train.py"):
    run = accumlint("show", str(write(content, name)), *options)
    assert run.exit_code == 0, run.output
    return run.stdout


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_correct_loop_has_its_verdict_window_roles_and_timeline():
    assert lines(show(CORRECT)) == [
        "train.py:2:5: for i, (x, y) in enumerate(loader):",
        "right window, line 6: `accum` micro-batches to an update",
        "right clearing, line 7: once for each update",
        "right scaling, line 4: divided by `accum`",
        "right loader, line 2: gives new batches",
        "absent clipping: no clip in sight",
        "absent schedule: no scheduler in sight",
        "",
        "window `accum` micro-batches, paced by `(i + 1) % accum == 0`",
        "loss `(loss / accum)`: a mean (assumed), divided by `accum`",
        "loader `loader`",
        "model `model`",
        "optimizer `optimizer`",
        "",
        "with accum = 4 1 2 3 4 | 5 6 7 8",
        "2 fetch enumerate(loader) o o o o | o o o o",
        "3 forward model(x) o o o o | o o o o",
        "4 backward (loss / accum).backward() o o o o | o o o o",
        "6 step optimizer.step() . . . o | . . . o",
        "7 clear optimizer.zero_grad() . . . o | . . . o",
        "",
        "1 loop understood, 0 not understood.",
    ]


def test_a_finding_stands_under_its_own_loop():
    first, second = show(CORRECT + UNCLEARED.replace(b"train", b"tune")).split("train.py:9:5: ")
    assert "faulty" not in first
    assert lines(second)[1].startswith("faulty clearing, line 11: ACC102 ")
    assert last_line(second) == "2 loops understood, 0 not understood."


def test_a_loop_without_accumulation():
    plain = "for x in loader:\n    opt.zero_grad()\n    model(x).backward()\n    opt.step()\n"
    assert "window an update on every batch" in lines(show(plain))


def test_a_step_without_a_loop_is_told_whose_gradients_it_gets():
    shown = lines(show("model(a).backward()\nmodel(b).backward()\noptimizer.step()\n"))
    assert shown[1].endswith("is given the gradients of line 1, plus those of line 2")
    assert "3 step optimizer.step() . o" in shown


def test_an_inner_loop_paces_the_window():
    text = show(
        "for step in range(1000):\n"
        "    for _ in range(8):\n"
        "        (model(next(batches)) / 8).backward()\n"
        "    optimizer.step()\n"
        "    optimizer.zero_grad()\n"
    )
    assert "paced by the loop on line 2" in text
    assert "divided by 8" in text


def test_other_settings_are_counted_and_shown_on_request():
    brief, whole = show(WITH_SCALER), show(WITH_SCALER, "--verbose")
    assert "1 other timeline under other settings" in brief
    assert (brief.count(" backward "), whole.count(" backward ")) == (1, 2)
    assert {"scaler `scaler`", "scheduler `scheduler`"} <= set(lines(whole))
    assert "with `args.fp16` false" in lines(whole)


def test_a_call_that_cannot_be_read_is_a_row_until_it_has_a_role():
    wrapped = CORRECT.replace(b"optimizer.zero_grad()", b"tidy(optimizer)")
    assert "7 unread   tidy(optimizer) (may " in show(wrapped)
    write('[roles]\nclear = ["tidy"]', "accumlint.toml")
    assert "7 clear    tidy(optimizer)" in show(wrapped)
    assert "7 unread " in show(wrapped, "--isolated")


def test_a_guard_that_cannot_be_worked_out_is_said_to_be_assumed():
    text = show(CORRECT.replace(b"(i + 1) % accum == 0", b"is_due()"))
    assert "on every batch, assuming that the `if` on line 5 lets it run" in text


def test_an_unread_test_of_the_counter_leaves_the_loop_unjudged():
    text = show(CORRECT.replace(b"(i + 1) % accum == 0", b"is_due(i)"))
    assert last_line(text) == "0 loops understood, 1 not understood."


def test_a_loop_that_was_not_understood_is_listed_with_the_reason():
    text = show("for batch in loader:\n    model(batch).backward()\n")
    assert lines(text)[1] == "not judged no optimizer step is in sight"
    assert last_line(text) == "0 loops understood, 1 not understood."


def test_a_gap_comes_first_with_its_line_and_what_would_help():
    text = show(CORRECT.replace(b"optimizer.zero_grad()", b"tidy(optimizer)"))
    assert lines(text)[1:3] == [
        "not judged clearing, line 7: nothing in sight clears the gradients,"
        " but `tidy` may do that out of sight",
        "help if it trains, name its role under `roles` in the configuration",
    ]
    assert last_line(text) == "1 loop understood (1 judged only in part), 0 not understood."


def test_check_counts_the_loops_that_show_does():
    partly = CORRECT.replace(b"optimizer.zero_grad()", b"tidy(optimizer)").replace(b"train", b"fit")
    unread = b"for batch in loader:\n    model(batch).backward()\n"
    text = show(CORRECT + partly + unread)
    assert last_line(text) == "2 loops understood (1 judged only in part), 1 not understood."
    assert last_line(accumlint("check", "train.py").output) == (
        "Checked 1 file and 2 loops. 1 loop judged only in part, 1 other loop not understood"
        " (see --verbose). Found no faults in what was judged."
    )


def test_a_factor_is_given_in_the_users_own_code():
    text = show(CORRECT.replace(b"loss / accum", b"loss / torch.stack(counts).sum()"))
    assert "a mean (assumed), divided by `torch.stack(counts).sum()`" in text


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (
            "from transformers import Trainer, TrainingArguments\n"
            "args = TrainingArguments(gradient_accumulation_steps=cfg.accum)\n"
            "Trainer(model, args).train()\n",
            "Hugging Face's Trainer owns the loop, and divides, clips, steps and clears;"
            " `gradient_accumulation_steps` is `cfg.accum`",
        ),
        (
            "import lightning as L\nL.Trainer(max_epochs=3).fit(module)\n",
            "Lightning owns the loop, and divides, clips, steps and clears;"
            " `accumulate_grad_batches` is not set in this file, and is 1 by default",
        ),
    ],
    ids=["Hugging Face", "Lightning"],
)
def test_a_stock_trainer_is_said_to_own_its_loop(script, verdict):
    assert lines(show(script))[1] == f"framework {verdict}"


def test_a_notebook_names_cells_and_says_what_it_skipped():
    text = show(notebook_of(b"x = (", CORRECT), name="train.ipynb")
    assert text.startswith("train.ipynb:cell 1:1:")
    assert "note[ACC001]: cell skipped" in text
    assert "train.ipynb:cell 2:2:5: for i" in text
    assert "6 step optimizer.step() . . . o | . . . o" in lines(text)


def test_a_file_without_training():
    assert show("print(1)\n") == "0 loops understood, 0 not understood.\n"


def test_source_text_cannot_steer_the_terminal():
    assert "\x1b" not in show(CORRECT.replace(b"loader)", b"loader['\x1b[2J'])"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("train.py", CORRECT + b"print 'done'\n", "could not parse"),
        ("train.py", b"# coding: none\n" + CORRECT, "could not decode"),
        ("train.ipynb", b"{", "could not read the notebook"),
    ],
)
def test_a_broken_file_is_an_error(name, content, cause):
    run = accumlint("show", str(write(content, name)))
    assert (run.exit_code, run.stdout) == (2, "")
    assert run.stderr.startswith(f"error: {name}")
    assert cause in run.stderr


def test_two_backward_passes_and_a_step_without_a_loop_are_drawn_in_their_order():
    snippet = """\
optimizer.zero_grad()
criterion(model(x1), y1).backward()
criterion(model(x2), y2).backward()
optimizer.step()
"""
    assert lines(show(snippet))[1:] == [
        "absent no loop; the step, line 4: is given the gradients of line 2, plus those of line 3",
        "",
        "optimizer `optimizer`",
        "",
        "backward 1 2",
        "1 clear optimizer.zero_grad() o .",
        "2 backward criterion(model(x1), y1).backward() o .",
        "3 backward criterion(model(x2), y2).backward() . o",
        "4 step optimizer.step() . o",
        "",
        "No loop: each call runs once.",
    ]


def test_a_clear_between_two_backward_passes_without_a_loop_leaves_the_step_the_second():
    snippet = "a.backward()\noptimizer.zero_grad()\nb.backward()\noptimizer.step()\n"
    assert "line 4: is given the gradients of line 3\n" in show(snippet)
