"""A loss that is a mean over tokens trains like the large batch once it is converted."""

import subprocess
import sys
from textwrap import dedent

import pytest
from commands import write

from .runs import BATCH, STEPS, assert_alike, assert_converts, converted, trained

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_scratch_directory")]

# An epoch ends with a short window whose last micro-batch is short too. Samples 4 to 7, one
# micro-batch, have no token that counts.
SETUP = """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

batch_size, PAD, V = {batch_size}, 0, 9
torch.manual_seed(0)
X, lengths = torch.randint(1, V, (42, 6)), torch.randint(1, 7, (42, 1))
lengths[4:8] = 0
Y = torch.randint(1, V, (42, 6)) * (torch.arange(6) < lengths)
loader = DataLoader(TensorDataset(X, Y), batch_size=batch_size)
model = nn.Sequential(nn.Embedding(V, 7), nn.Tanh(), nn.Linear(7, V)).double()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
"""
LOOPS = {
    "ignore_index, with a total and a list for the log": """
        for epoch in range(2):
            total_loss, losses = 0.0, []
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten(), ignore_index=PAD)
                loss.backward()
                optimizer.step()
                total_loss += loss.item()
                losses.append(loss.item())
                if i % 2 == 1:
                    print(loss.item(), total_loss / (i + 1))
            print(total_loss / len(loader), sum(losses) / len(losses))
        """,
    "labels of -100, which nothing names": """
        for x, y in loader:
            labels = y.masked_fill(y == PAD, -10 * 10)
            F.cross_entropy(model(x).view(-1, V), labels.view(-1), label_smoothing=0.25).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "labels shifted by hand, scaler and clip": """
        criterion = nn.CrossEntropyLoss(ignore_index=PAD)
        scaler = torch.amp.GradScaler("cpu", growth_interval=3)
        for x, y in loader:
            loss = criterion(model(x)[:, :-1].transpose(1, 2), y[:, 1:])
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.3)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            print(norm.item())
        """,
    "class weights": """
        weights = torch.rand(V).double() / 50
        for x, y in loader:
            F.cross_entropy(model(x[:, 0]), y[:, 0], weights).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "class weights and padding in a criterion that is passed in": """
        def train(criterion):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x).log_softmax(-1).flatten(0, 1), y.flatten()).backward()
                optimizer.step()

        train(nn.NLLLoss(weight=torch.rand(V).double(), ignore_index=PAD))
        """,
    "a masked mean in a helper": """
        def masked_loss(logits, labels):
            mask = labels != PAD
            losses = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
            return (losses * mask).sum() / mask.sum()

        for x, y in loader:
            loss = masked_loss(model(x), y.to("cpu"))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(loss.item())
        """,
    "a sum over a count with a plain name": """
        for x, y in loader:
            n = (y != PAD).sum().item()
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD, reduction="sum") / n
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a count that is kept from zero": """
        for x, y in loader:
            keep = y.ne(PAD).double()
            errors = (model(x).mean(-1) - y) ** 2
            ((errors * keep).sum() / keep.sum().clamp(min=1)).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a mean of selected losses": """
        for x, y in loader:
            losses = F.cross_entropy(model(x).mT, y, reduction="none")
            losses[y > 0].mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "selected labels, and a penalty on the weights": """
        for x, y in loader:
            mask = y != PAD
            loss = F.cross_entropy(model(x)[mask], y[mask])
            loss = loss + 0.01 * sum(p.pow(2).sum() for p in model.parameters())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "the loss in a module's forward, and a step budget": """
        class LanguageModel(nn.Module):
            def __init__(self, body):
                super().__init__()
                self.body = body

            def forward(self, ids, targets):
                logits = self.body(ids)
                loss = F.cross_entropy(logits.view(-1, V), targets.view(-1), ignore_index=0)
                return logits, loss

        net = LanguageModel(model).to("cpu")
        batches = iter(DataLoader(TensorDataset(X.repeat(2, 1), Y.repeat(2, 1)), batch_size))
        for step in range(6):
            x, y = next(batches)
            logits, loss = net(x, y)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.3)
            optimizer.step()
            print(step, loss.item())
        """,
    "the whole update in a method": """
        class Learner:
            def __init__(self, model, optimizer):
                self.model, self.optimizer, self.pad = model, optimizer, PAD

            def train_step(self, batch):
                x, y = batch
                loss = F.cross_entropy(self.model(x).mT, y, ignore_index=self.pad)
                loss.backward()
                self.optimizer.step()
                self.optimizer.zero_grad()

            def fit(self, loader):
                for batch in loader:
                    self.train_step(batch)

        Learner(model, optimizer).fit(loader)
        """,
    "either arm of a flag": """
        def train(use_amp):
            scaler = torch.amp.GradScaler("cpu")
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                if use_amp:
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    loss.backward()
                    optimizer.step()

        for use_amp in (True, False):
            train(use_amp)
        """,
    "two optimizers": """
        body_optimizer = torch.optim.SGD(model[0].parameters(), lr=0.1)
        head_optimizer = torch.optim.Adam(model[2].parameters(), lr=0.01)
        for x, y in loader:
            F.cross_entropy(model(x).mT, y, ignore_index=PAD).backward()
            for each in (body_optimizer, head_optimizer):
                each.step()
                each.zero_grad()
        """,
    "labels that are masked in place": """
        for x, y in loader:
            labels = y.clone()
            labels[labels == PAD] = -100
            loss = F.cross_entropy(model(x).view(-1, V), labels.view(-1))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a sum of lengths": """
        for x, y in loader:
            lens = (y != PAD).sum(1)
            losses = F.cross_entropy(model(x).mT, y, ignore_index=PAD, reduction="none")
            loss = losses.sum() / lens.sum()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "torch.mean of a selection": """
        for x, y in loader:
            mask = y != PAD
            losses = F.cross_entropy(model(x).mT, y, reduction="none")
            loss = torch.mean(losses[mask])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a sum that is divided in place": """
        for x, y in loader:
            mask = y != PAD
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD, reduction="sum")
            loss /= mask.sum()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a regression on selected targets": """
        for x, y in loader:
            mask = y != PAD
            loss = F.mse_loss(model(x).mean(-1)[mask], y[mask].double())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "squares of selected errors": """
        for x, y in loader:
            mask = y != PAD
            loss = ((model(x).mean(-1) - y)[mask] ** 2).mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a mask of fractions": """
        for x, y in loader:
            loss_mask = y.double() / 7
            losses = F.cross_entropy(model(x).mT, y, reduction="none")
            total = loss_mask.sum()
            loss = (losses * loss_mask).sum() / total
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "weights for each token": """
        for x, y in loader:
            w = x.double() / 7
            losses = F.cross_entropy(model(x).mT, y, reduction="none")
            loss = (losses * w).sum() / w.sum()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "positions that are called a mask": """
        for x, y in loader:
            mask_idx = (y.flatten() != PAD).nonzero().flatten()
            losses = F.cross_entropy(model(x).flatten(0, 1), y.flatten(), reduction="none")
            loss = losses[mask_idx].mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "two terms over the same labels": """
        for x, y in loader:
            logits = model(x).mT
            loss = F.cross_entropy(logits, y, ignore_index=PAD)
            loss = loss + 0.3 * F.cross_entropy(logits * 2, y, ignore_index=PAD)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a gradient norm for the log": """
        for x, y in loader:
            loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
            loss.backward()
            norm = sum(p.grad.norm() for p in model.parameters())
            print(norm.item())
            optimizer.step()
            optimizer.zero_grad()
        """,
    "a total over a tally of batches": """
        for epoch in range(2):
            total, count = 0, 0
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                loss.backward()
                optimizer.step()
                total += loss.item()
                count += 1
            print(total / count)
        """,
    "a stream": """
        def gen():
            yield from DataLoader(TensorDataset(X[:36], Y[:36]), batch_size)
        for epoch in range(2):
            for x, y in gen():
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                print(loss.item())
        """,
    "a limit on each epoch's batches": """
        for epoch in range(3):
            for i, (x, y) in enumerate(loader):
                if i == 2:
                    break
                loss = F.cross_entropy(model(x).mT, y, ignore_index=PAD)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
}
HUGGING_FACE = """\
import torch
from torch.utils.data import DataLoader
from transformers import {head}

torch.manual_seed(0)
config = {head}.config_class(vocab_size=16, {sizes})
model = {head}(config).double().eval()
ids = torch.randint(2, 16, (42, 6))
labels = ids.masked_fill(torch.rand(42, 6) < torch.rand(42, 1), -100)
labels[4:8] = -100
rows = [dict(input_ids=x, labels=y) for x, y in zip(ids, labels)]
loader = DataLoader(rows, batch_size={{batch_size}})
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in loader:
    {forward}
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
"""
SMALL = "hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2"
T5 = "d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0"
MODELS = {
    "LlamaForCausalLM": (SMALL, "loss = model(**batch).loss"),
    "GPT2LMHeadModel": (
        "n_embd=8, n_layer=1, n_head=2",
        "out = model(batch['input_ids'], labels=batch['labels'].to('cpu'))\n    loss = out[0]",
    ),
    "BertForMaskedLM": (SMALL, "loss = model(**{k: v.cpu() for k, v in batch.items()})['loss']"),
    "T5ForConditionalGeneration": (T5, "outputs = model(**batch)\n    loss = outputs.loss"),
}


def hugging_face(head):
    sizes, forward = MODELS[head]
    return HUGGING_FACE.format(head=head, sizes=sizes, forward=forward)


@pytest.mark.parametrize("name", LOOPS)
def test_the_converted_loop_trains_like_the_original_and_lints_clean(name):
    assert_converts(SETUP + dedent(LOOPS[name]))


@pytest.mark.parametrize("head", MODELS)
def test_a_hugging_face_model_is_weighed_by_the_labels_that_it_predicts(head):
    # Some of these models compute in float32 whatever their weights are.
    assert_converts(hugging_face(head), rtol=1e-4)


def test_the_comparison_notices_a_count_without_the_shift():
    original = hugging_face("LlamaForCausalLM")
    script = converted(original, str(STEPS)).replace("[..., 1:]", "")
    with pytest.raises(AssertionError, match="gradients"):
        assert_alike(trained(script, BATCH // STEPS), trained(original, BATCH), rtol=1e-2)


def test_a_window_without_a_token_leaves_the_weights_finite():
    setup = SETUP.replace("lengths[4:8]", "lengths[12:24]")
    assert_converts(setup + dedent(LOOPS["two optimizers"]))


DISTRIBUTED = """
import sys

import torch.distributed as dist

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
model = nn.parallel.DistributedDataParallel(model)
loader = DataLoader(TensorDataset(X[rank::2], Y[rank::2]), batch_size=batch_size)
"""


def test_two_processes_train_like_one_batch_on_one_device(tmp_path):
    loop = dedent(LOOPS["a mean of selected losses"])
    script = converted(SETUP + DISTRIBUTED + loop, str(STEPS))
    script += "print(*nn.utils.parameters_to_vector(model.parameters()).tolist())\n"
    path = write(script.replace("{batch_size}", str(BATCH // STEPS // 2)))
    store = (tmp_path / "store").as_uri()
    commands = ([sys.executable, path, rank, store] for rank in "01")
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    outputs = [rank.communicate(timeout=300)[0].splitlines()[-1] for rank in ranks]
    expected = trained(SETUP + loop, BATCH).weights.tolist()
    for output in outputs:
        assert list(map(float, output.split())) == pytest.approx(expected, rel=1e-9)
