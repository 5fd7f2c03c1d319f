"""Training loops that several tests open."""

CORRECT = """\
def train(model, loader, optimizer, accum):
    for i, batch in enumerate(loader):
        loss = model(batch) / accum
        loss.backward()
        if (i + 1) % accum == 0:
            optimizer.step()
            optimizer.zero_grad()
"""
# ACC101, whose safe fix gives CORRECT.
CLEARS_EARLY = """\
def train(model, loader, optimizer, accum):
    for i, batch in enumerate(loader):
        optimizer.zero_grad()
        loss = model(batch) / accum
        loss.backward()
        if (i + 1) % accum == 0:
            optimizer.step()
"""
# ACC201, whose fix is unsafe.
UNSCALED = CORRECT.replace(" / accum", "")
NO_ACCUMULATION = """\
def train(model, loader, optimizer):
    for batch in loader:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        optimizer.step()
"""
