"""ACC203: losses that are means over tokens are averaged, although their token counts differ."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "nothing says that the loss is over tokens",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            (F.cross_entropy(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the Trainer's count is used",
        """
        import torch.nn.functional as F
        from transformers import Trainer

        class Weighted(Trainer):
            def compute_loss(self, model, inputs, num_items_in_batch=None):
                logits = model(inputs["input_ids"]).logits
                total = F.cross_entropy(logits, inputs["labels"], reduction="sum")
                return total / num_items_in_batch
        """,
    ),
    select=("ACC203",),
)

test_faults_without_a_fix = cases(
    Case(
        "the Trainer's count is ignored",
        """
        import torch.nn.functional as F
        from transformers import Trainer

        class Weighted(Trainer):
            def compute_loss(self, model, inputs, num_items_in_batch=None):  # warning: ACC203
                logits = model(inputs["input_ids"]).logits
                return F.cross_entropy(logits, inputs["labels"])
        """,
        no_fix=True,
    ),
    Case(
        "a masked mean",
        """
        import torch.nn.functional as F

        for i, (x, y, mask) in enumerate(loader):
            losses = F.cross_entropy(model(x), y, reduction="none")
            loss = (losses * mask).sum() / mask.sum()
            (loss / accum).backward()  # warning: ACC203
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    select=("ACC203",),
)
