"""The comparison under mixed precision. `pytest -m cuda` runs all that needs a GPU."""

import pytest

from .test_comparison import compared
from .test_verify_script_processes import SETUP

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

LOOP = """\
device = sys.argv[1]
model.to(device)
optimizer = torch.optim.AdamW(model.parameters(), fused={fused})
scaler = torch.amp.GradScaler(device, init_scale=256, enabled={scaled})
for i, (x, y) in enumerate(loader):
    with torch.autocast(device, torch.{dtype}):
        loss = F.cross_entropy(model(x.to(device)), y.to(device){options}) / accum
    scaler.scale(loss).backward()
    if (i + 1) % accum == 0:
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
"""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    if request.param == "cpu":  # CUDA does not survive a fork
        request.getfixturevalue("in_a_fork")
    return request.param


@pytest.mark.parametrize(
    ("dtype", "fused"), [("float16", False), ("float16", True), ("bfloat16", False)]
)
@pytest.mark.parametrize(("options", "verdict"), [("", "same"), (", ignore_index=0", "differs")])
def test_rounding_is_no_fault_and_hides_none(device, dtype, fused, options, verdict):
    loop = LOOP.format(dtype=dtype, fused=fused, scaled=dtype == "float16", options=options)
    _, comparison, _ = compared(SETUP + loop, "--device", device, "--", device)
    assert comparison["verdict"] == verdict, comparison
    assert 0.3 < comparison["norm_ratio"] < 3
