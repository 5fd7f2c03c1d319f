"""ACC801: after an evaluation, training goes on without `train()`."""

from accumlint.program.effects import Effects
from accumlint.program.finder import Finder
from accumlint.program.parsed import Program
from accumlint.program.project import Project
from accumlint.program.summaries import Summaries
from accumlint.text.source import Source

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "each epoch starts with train",
        """
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "the helper restores the mode that it found",
        """
        def validate(net):
            was_training = net.training
            net.eval()
            print(net(probe))
            net.train(was_training)

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            validate(model)
        """,
    ),
    Case(
        "a context manager restores it",
        """
        @contextmanager
        def evaluating(net):
            net.eval()
            try:
                yield
            finally:
                net.train()

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with evaluating(model):
                print(model(probe))
        """,
    ),
    Case(
        "a class's exit restores it",
        """
        class Evaluating:
            def __init__(self, model):
                self.model = model
                model.eval()

            def __enter__(self):
                return self

            def __exit__(self, *error):
                self.model.train()

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with Evaluating(model):
                print(model(probe))
        """,
    ),
    Case(
        "the wrapper's train reaches the module inside",
        """
        net = Net()
        model = DistributedDataParallel(net)
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            net.eval()
        """,
    ),
    Case(
        "a copy is evaluated",
        """
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            snapshot = copy.deepcopy(model).eval()
            print(snapshot(probe))
        """,
    ),
    Case(
        "a teacher stays in evaluation mode",
        """
        student, teacher = Net(), Net()
        optimizer = torch.optim.Adam(student.parameters())
        for x in loader:
            optimizer.zero_grad()
            criterion(student(x), teacher(x)).backward()
            optimizer.step()
            teacher.eval()
        """,
    ),
    Case(
        "a part is frozen",
        """
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.backbone.eval()
        """,
    ),
    Case(
        "statistics are frozen from some epoch on",
        """
        model.train()
        for epoch in range(epochs):
            if epoch >= args.freeze_after:
                model.eval()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the evaluation ends the training",
        """
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if time.time() > deadline:
                model.eval()
                break
        """,
    ),
    Case(
        "a flag ends the training after the evaluation",
        """
        model.train()
        done = False
        while not done:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            if loss.item() < tolerance:
                model.eval()
                done = True
        """,
    ),
    Case(
        "phases take turns",
        """
        for epoch in range(epochs):
            for phase in ["train", "val"]:
                if phase == "train":
                    model.train()
                else:
                    model.eval()
                for x, y in loaders[phase]:
                    optimizer.zero_grad()
                    loss = criterion(model(x), y)
                    if phase == "train":
                        loss.backward()
                        optimizer.step()
        """,
    ),
    Case(
        "no layer acts by the mode",
        """
        from torch import nn

        model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 1))
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "a pretrained model never was in training mode",
        """
        model = AutoModel.from_pretrained(name)
        for batch in loader:
            optimizer.zero_grad()
            model(**batch).loss.backward()
            optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "a helper that cannot be read is given the model",
        """
        from mylib import validate

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            model.eval()
            validate(model)
        """,
    ),
    Case(
        "each fold has a new model",
        """
        for fold in folds:
            model = Net()
            optimizer = torch.optim.Adam(model.parameters())
            for x, y in fold:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "a loop over the networks sets them back",
        """
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(head(model(x)), y).backward()
            optimizer.step()
            model.eval()
            [net.train() for net in (model, head)]
        """,
    ),
    Case(
        "the model's forward sets its own mode",
        """
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.drop = nn.Dropout()

            def forward(self, x, train=True):
                self.train(train)
                return self.drop(x)

        model = Net()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "an attack runs in evaluation mode",
        """
        for x, y in loader:
            model.eval()
            x = attack.perturb(x, y)
            model.train()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "train stands before the epochs",
        """
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
            print(model(probe))
        """,
        safe="""
        model.train()
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
            print(model(probe))
        """,
    ),
    Case(
        "an evaluation within the epoch",
        """
        for epoch in range(epochs):
            model.train()
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if i % 100 == 0:
                    model.eval()  # warning: ACC801
                    print(model(probe))
        """,
        unsafe="""
        for epoch in range(epochs):
            model.train()
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if i % 100 == 0:
                    model.eval()
                    print(model(probe))
                    model.train()
        """,
    ),
    Case(
        "a helper evaluates under another name",
        """
        def validate(net):
            net.eval()  # warning: ACC801
            return net(probe)

        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            print(validate(model))
        """,
        safe="""
        def validate(net):
            net.eval()
            return net(probe)

        model.train()
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            print(validate(model))
        """,
    ),
    Case(
        "the file never calls train",
        """
        model = Net()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        unsafe="""
        model = Net()
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "later code uses the model as it was left",
        """
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if args.validate:
                model.eval()  # warning: ACC801
                print(model(probe))
        predictions = model(test_inputs)
        """,
        unsafe="""
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if args.validate:
                model.eval()
                print(model(probe))
                model.train()
        predictions = model(test_inputs)
        """,
    ),
    Case(
        "the same pass goes on to use the model",
        """
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if args.validate:
                model.eval()  # warning: ACC801
            print(model(probe))
        """,
        unsafe="""
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if args.validate:
                model.eval()
                model.train()
            print(model(probe))
        """,
    ),
    Case(
        "train would wake a frozen backbone",
        """
        model.train()
        model.backbone.eval()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        no_fix=True,
        obstacle="frozen on purpose",
    ),
    Case(
        "train would wake a part that was frozen by train(False)",
        """
        model.train()
        model.backbone.train(False)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        no_fix=True,
    ),
)

test_other_ways_back_and_other_models = cases(
    Case(
        "the algorithm's own setter",
        """
        class Agent:
            def set_training(self, mode):
                for net in (self.actor, self.critic):
                    net.train(mode)

            def fit(self, loader):
                self.actor.train()
                for x, y in loader:
                    self.set_training(True)
                    self.optimizer.zero_grad()
                    criterion(self.actor(x), y).backward()
                    self.optimizer.step()
                    self.actor.eval()
        """,
    ),
    Case(
        "an exit stack restores it",
        """
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with ExitStack() as stack:
                stack.callback(model.train)
                model.eval()
                print(model(probe))
        """,
    ),
    Case(
        "Unsloth switches back",
        """
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            model.eval()
            model.for_training()
        """,
    ),
    Case(
        "the best model is evaluated before an early stop",
        """
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if stopper.should_stop:
                model.eval()
                print(model(probe))
                sys.exit()
        """,
    ),
    Case(
        "the last step is evaluated",
        """
        model.train()
        for it in range(total):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if it == total - 1:
                model.eval()
        """,
    ),
    Case(
        "the generator is evaluated while the critic trains",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            generator.train()
            critic.eval()
            opt_g.zero_grad()
            critic(generator(z)).mean().backward()
            opt_g.step()
            generator.eval()
            critic.train()
            opt_d.zero_grad()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
        """,
    ),
    Case(
        "a second pass runs without dropout on purpose",
        """
        for x, y in loader:
            optimizer.zero_grad()
            model.train()
            noisy = model(x)
            model.eval()
            (criterion(noisy, y) + criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an average of the weights is evaluated",
        """
        model = Net()
        average = copy.deepcopy(model)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            average.eval()
        """,
    ),
    Case(
        "a schedule-free optimizer has modes too",
        """
        for epoch in range(epochs):
            model.train()
            optimizer.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
            optimizer.eval()
        """,
    ),
    Case(
        "a frozen extractor is called inside the loss",
        """
        backbone, head = Backbone(), Head()
        optimizer = torch.optim.Adam(head.parameters())
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(head(backbone(x)), y).backward()
                optimizer.step()
            backbone.eval()
        """,
    ),
)

test_unread_ways_back = cases(
    Case(
        "a decorator may put the mode back",
        """
        from mylib import keeps_mode

        @keeps_mode
        def sample(model):
            model.eval()
            return model(probe)

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            sample(model)
        """,
    ),
    Case(
        "so may a manager that holds the model",
        """
        from mylib import preserve_mode

        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with preserve_mode(model):
                model.eval()
                print(model(probe))
        """,
    ),
)

test_methods_called_train = cases(
    Case(
        "the trainer has a method that is called train too",
        """
        class Task:
            def __init__(self):
                self.head = Head()
                self.head = self.head.to(device)
                self.optimizer = torch.optim.SGD(self.head.parameters(), lr=0.1)

            def set_phase(self, is_training):
                if is_training:
                    self.head.train()
                else:
                    self.head.eval()

            def train(self):
                self.set_phase(True)
                for x, y in self.loader:
                    self.optimizer.zero_grad()
                    criterion(self.head(x), y).backward()
                    self.optimizer.step()

            def run(self):
                for epoch in range(epochs):
                    self.train()
                    self.set_phase(False)
        """,
    ),
)

test_hidden_ways_back = cases(
    Case(
        "a generator",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        def evaluate(model):
            model.eval()
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        def epochs(n):
            for e in range(n):
                model.train()
                yield e
        model.train()
        for epoch in epochs(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            evaluate(model)
        """,
    ),
    Case(
        "the way out of a manager",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        class Evaluating:
            def __init__(self, net):
                self.net = net
            def __enter__(self):
                return self
            def __exit__(self, *exc):
                self.net.train()
        guard = Evaluating(model)
        model.train()
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            with guard:
                model.eval()
                print(F.mse_loss(model(X), Y).item())
        """,
    ),
    Case(
        "a method that is called by its name",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        def evaluate(model):
            model.eval()
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        def set_mode(m, mode):
            getattr(m, mode)()
        for epoch in range(3):
            set_mode(model, "train")
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            evaluate(model)
        """,
    ),
    Case(
        "a hook",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        class ModeHook:
            def before_epoch(self, trainer):
                trainer.model.train()
        class Trainer:
            def __init__(self, model, optimizer, hooks):
                self.model, self.optimizer, self.hooks = model, optimizer, hooks
            def call(self, name):
                for h in self.hooks:
                    getattr(h, name)(self)
            def fit(self):
                for epoch in range(3):
                    self.call("before_epoch")
                    for x, y in loader:
                        self.optimizer.zero_grad()
                        F.mse_loss(self.model(x), y).backward()
                        self.optimizer.step()
                    self.model.eval()
                    print(F.mse_loss(self.model(X), Y).item())
        Trainer(model, optimizer, [ModeHook()]).fit()
        """,
    ),
    Case(
        "a setter",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        class T:
            def __init__(self):
                self.model = model
            @property
            def training(self):
                return self.model.training
            @training.setter
            def training(self, value):
                self.model.train(value)
            def fit(self):
                for epoch in range(3):
                    self.training = True
                    for x, y in loader:
                        optimizer.zero_grad()
                        F.mse_loss(self.model(x), y).backward()
                        optimizer.step()
                    self.model.eval()
                    self.model(X)
        T().fit()
        """,
    ),
    Case(
        "a flag marks the last epoch",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        def evaluate(model):
            model.eval()
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        epochs = 3
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            is_last = epoch + 1 >= epochs
            if is_last:
                evaluate(model)
        print(model.training)
        """,
    ),
    Case(
        "a flag also ends the loop",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        def evaluate(model):
            model.eval()
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        model.train()
        converged = False
        while not converged:
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            converged = loss.item() < 5
            if converged:
                evaluate(model)
        print(model.training)
        """,
    ),
)

test_frozen_parts = cases(
    Case(
        "by a helper",
        """
        def evaluate(model):
            model.eval()  # warning: ACC801
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.backbone = nn.BatchNorm1d(4)
                self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(4, 1))
            def forward(self, x):
                return self.head(self.backbone(x))
        def freeze(module):
            module.eval()
            module.requires_grad_(False)
        model = Net()
        optimizer = torch.optim.SGD(model.head.parameters(), lr=0.05)
        model.train()
        freeze(model.backbone)
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            evaluate(model)
        print(model.backbone.num_batches_tracked)
        """,
        no_fix=True,
    ),
    Case(
        "by its index",
        """
        def evaluate(model):
            model.eval()  # warning: ACC801
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        model.train()
        model[0].eval()
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            evaluate(model)
        print(model[0].num_batches_tracked)
        """,
        no_fix=True,
    ),
    Case(
        "by hand",
        """
        def evaluate(model):
            model.eval()  # warning: ACC801
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        model.train()
        for m in model.modules():
            if isinstance(m, nn.BatchNorm1d):
                m.training = False
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            evaluate(model)
        print(model[1].num_batches_tracked)
        """,
        no_fix=True,
    ),
)

test_layers_in_another_file = cases(
    Case(
        "none of them acts by the mode",
        """
        from layers import Net

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
        files={"layers.py": "from torch import nn\nclass Net(nn.Linear):\n    pass\n"},
    ),
)


def test_methods_that_hand_on_to_their_namesakes_do_not_multiply():
    levels = "".join(
        f"""
class Level{level}:
    def set_up_{level}(self):
        self.left.set_up_{level + 1}()
        self.right.set_up_{level + 1}()
        self.head.eval()
"""
        for level in range(30)
    )
    loop = """
for x, y in loader:
    model.set_up_0()
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
"""
    body = Program(Source(levels + loop)).body
    modes = Effects(body, Project(body, Summaries(Finder(levels + loop, None))), {}).modes
    assert len(modes.left_by(body[-1])) < 40


test_no_training_follows_in_that_mode = cases(
    Case(
        "on the last batch",
        """
        for epoch in range(epochs):
            model.train()
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if (i + 1) % len(loader) == 0:
                    model.eval()
        """,
    ),
    Case(
        "after the last epoch",
        """
        model.train()
        for epoch in range(1, epochs + 1):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if epoch % epochs == 0:
                model.eval()
        """,
    ),
    Case(
        "the mode is set by hand",
        """
        model.train()
        for epoch in range(epochs):
            for layer in model.modules():
                layer.training = True
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
)

test_a_librarys_u_net = cases(
    Case(
        "without dropout",
        """
        from diffusers import UNet2DModel

        model = UNet2DModel(sample_size=32)
        optimizer = torch.optim.Adam(model.parameters())
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
    Case(
        "with dropout",
        """
        from diffusers import UNet2DModel

        model = UNet2DModel(dropout=0.1)
        optimizer = torch.optim.Adam(model.parameters())
        model.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        safe="""
        from diffusers import UNet2DModel

        model = UNet2DModel(dropout=0.1)
        optimizer = torch.optim.Adam(model.parameters())
        model.train()
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
)

test_a_mode_that_is_put_back = cases(
    Case(
        "under a test, in a class that has a method called train",
        """
        class Captioner(nn.Module):
            def __init__(self):
                self.encoder = Encoder()

            def train(self, loader):
                optimizer = torch.optim.Adam(self.encoder.parameters())
                for epoch in range(epochs):
                    for x, y in loader:
                        optimizer.zero_grad()
                        criterion(self.encoder(x), y).backward()
                        optimizer.step()
                    accuracy = self.evaluate()

            def evaluate(self):
                was_training = self.encoder.training and self.decoder.training
                if was_training:
                    self.encoder.eval()
                if was_training:
                    self.encoder.train()
        """,
    ),
)

test_unread_code_after_train = cases(
    Case(
        "it may freeze a part",
        """
        model.train()
        model.apply(hold_batch_norm)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        unsafe="""
        model.train()
        model.apply(hold_batch_norm)
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
            model.eval()
        """,
    ),
)

test_a_copy = cases(
    Case(
        "the helper rebinds its parameter to a copy",
        """
        def evaluate(model):
            model = copy.deepcopy(model)
            model.eval()

        model.train()
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            evaluate(model)
        """,
    ),
)


test_layers_from_a_third_file = cases(
    Case(
        "none acts by the mode",
        """
        from nets import Net

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
        files={
            "nets.py": "from blocks import block\nclass Net:\n  layer = block()\n",
            "blocks.py": "from torch import nn\ndef block():\n  return nn.ReLU()\n",
        },
    ),
    Case(
        "nor behind a star import",
        """
        from nets import Net

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
        files={
            "nets.py": "from blocks import *\nclass Net:\n  layer = block()\n",
            "blocks.py": "from torch import nn\ndef block():\n  return nn.ReLU()\n",
        },
    ),
    Case(
        "one does",
        """
        from nets import Net

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        unsafe="""
        from nets import Net

        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
        files={
            "nets.py": "from blocks import *\nclass Net:\n  layer = block()\n",
            "blocks.py": "from torch import nn\ndef block():\n  return nn.Dropout()\n",
        },
    ),
)


test_a_switch_in_another_file = cases(
    Case(
        "it is shown at the call that leads there",
        """
        from scoring import score

        for epoch in range(epochs):
            model.train()
            for step, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if step % 100 == 0:
                    result = score(model, held_out)  # warning: ACC801
                    scheduler.step(result)
        """,
        unsafe="""
        from scoring import score

        for epoch in range(epochs):
            model.train()
            for step, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if step % 100 == 0:
                    result = score(model, held_out)
                    scheduler.step(result)
                    model.train()
        """,
        files={"scoring.py": "def score(net, data):\n    net.eval()\n    return net(data).sum()\n"},
    ),
)


test_layers_beyond_the_file = cases(
    Case(
        "those of PyTorch Geometric show their dropout",
        """
        from torch_geometric.nn import SAGEConv

        def fit():
            model = SAGEConv(4, 4)
            model.train()
            for epoch in range(epochs):
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
                model.eval()
        """,
    ),
    Case(
        "no model of the project has one that acts by the mode",
        """
        def fit(model):
            model.train()
            for epoch in range(epochs):
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
                model.eval()
        """,
        files={"net.py": "class Net(nn.Module):\n    head = torch.nn.Linear(4, 4)\n"},
    ),
    Case(
        "one of them has",
        """
        def fit(model):
            model.train()
            for epoch in range(epochs):
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
                model.eval()  # warning: ACC801
        """,
        files={"net.py": "class Net(nn.Module):\n    head = torch.nn.LSTM(4, 4, 2, dropout=0.5)\n"},
        safe="""
        def fit(model):
            model.train()
            for epoch in range(epochs):
                model.train()
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
                model.eval()
        """,
    ),
)


test_a_frozen_backbone = cases(
    Case(
        "the rest may have no mode",
        """
        model = Net()
        optimizer = SGD(model.parameters())
        for epoch in range(epochs):
            model.backbone.eval()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
)


test_a_train_of_one_part = cases(
    Case(
        "the constructor may have frozen the rest",
        """
        model = Net()
        model.head.train()
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()  # warning: ACC801
        """,
        unsafe="""
        model = Net()
        model.head.train()
        for epoch in range(epochs):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            model.eval()
        """,
    ),
)
