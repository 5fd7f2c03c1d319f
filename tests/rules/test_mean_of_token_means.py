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
        "another term is a mean over samples",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x), y, ignore_index=0) + F.mse_loss(model(x), x)
            (loss / accum).backward()  # warning: ACC203
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="means over different things",
    ),
    Case(
        "a short window's gradients outlive the call, and its count would not",
        """
        import torch.nn.functional as F

        def train_epoch(model, loader, optimizer, accum):
            for i, (x, y) in enumerate(loader):
                loss = F.cross_entropy(model(x), y, ignore_index=0)
                (loss / accum).backward()  # warning: ACC203
                if i > 0 and (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="may outlive `train_epoch`",
    ),
    Case(
        "a penalty is added after the division",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x), y, ignore_index=0) / accum
            loss += 0.01 * model.bias.pow(2).sum()
            loss.backward()  # warning: ACC203
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="only a part of the loss is divided",
    ),
    Case(
        "the gradients are read within the window",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x), y, ignore_index=0)
            (loss / accum).backward()  # warning: ACC203
            print(model.head.weight.grad.norm())
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="also used outside the update",
    ),
    select=("ACC203",),
)

test_fixes = cases(
    Case(
        "a masked mean, and a clear that drops each epoch's short window",
        """
        import torch.nn.functional as F

        for epoch in range(epochs):
            optimizer.zero_grad()
            for i, (x, y, mask) in enumerate(loader):
                losses = F.cross_entropy(model(x), y, reduction="none")
                loss = (losses * mask).sum() / mask.sum()
                (loss / accum).backward()  # warning: ACC203
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        for epoch in range(epochs):
            optimizer.zero_grad()
            window_tokens = 0
            for i, (x, y, mask) in enumerate(loader):
                losses = F.cross_entropy(model(x), y, reduction="none")
                loss = (losses * mask).sum() / mask.sum().clamp(min=1)
                num_tokens = mask.sum().item()
                window_tokens += num_tokens
                (loss * num_tokens).backward()
                if (i + 1) % accum == 0:
                    for group in optimizer.param_groups:
                        for param in group["params"]:
                            if param.grad is not None:
                                param.grad /= window_tokens or 1
                    window_tokens = 0
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    select=("ACC203",),
)
