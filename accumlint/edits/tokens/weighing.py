"""The code that weighs micro-batches by their tokens.

    num_tokens = (y != -100).sum().item()
    window_tokens += num_tokens
    (loss * num_tokens).backward()

The gradients are divided by `window_tokens` before anything else looks at them. Counting ahead
would need the window's batches before its first forward, which few loops can supply.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from accumlint.edits.layout import Unfixable
from accumlint.edits.rewriting import operand
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effects
from accumlint.program.nodes import Call, last_name
from accumlint.timeline.events import Backward, Clip, Event, Step, only
from accumlint.timeline.subjects import Parameters

_DISTRIBUTED = re.compile(r"[dD]istributed|\bFabric\b|\bDDP\b")
_HOOKS = (
    *("register_hook", "register_post_accumulate_grad_hook"),
    *("register_backward_hook", "register_full_backward_hook"),
)
_DEEPSPEED = re.compile(r"\bDeepSpeedPlugin\b|\bdeepspeed_plugin\b")


@dataclass(frozen=True)
class Count:
    """`code` is a Python number. With class weights it `is_weight`, and need not be whole.

    It `is_assumed` if nothing says that any label is ignored.
    """

    code: str
    is_weight: bool = False
    is_assumed: bool = field(default=False, compare=False)


def names_for(counts: Iterable[Count]) -> tuple[str, str]:
    """For a micro-batch's count, and for the window's."""
    if any(count.is_weight for count in counts):
        return "batch_weight", "window_weight"
    return "num_tokens", "window_tokens"


def quote_of(text: str) -> str:
    """The quotation mark that a file prefers."""
    return max("\"'", key=text.count)


def follow_one_another(statements: list[nodes.Statement]) -> bool:
    """Whether one pass may run two of them. Otherwise they stand in different arms."""
    for first, second in combinations(statements, 2):
        mine, theirs = ({s, *s.ancestors()} for s in (first, second))
        if any(a.siblings is b.siblings for a in mine - theirs for b in theirs - mine):
            return True
    return False


def accelerator_of(effects: Effects, backward: Backward) -> str:
    """The code of the Accelerator that makes this backward pass, if one does."""
    match backward.at.node:
        case Call(callee=nodes.Attribute(owner=owner, name="backward"), arguments=[_]):
            is_one = names.accelerator(last_name(owner)) or "accelerate" in effects.packages
            return flow.variable(owner) if is_one and last_name(owner) != "autograd" else ""
    return ""


@dataclass(frozen=True)
class Division:
    """Dividing the gradients by the variable `total`. `level` is one level of indentation."""

    effects: Effects
    text: str
    total: str
    group: str
    parameter: str
    level: str

    def lines(self, events: Iterable[Event], place: nodes.Statement) -> list[str]:
        """For an update that has these events, to stand before `place`."""
        events = list(events)
        optimizers = _optimizers(events, place)
        _require_all_clipped_are_stepped(events)
        if _DEEPSPEED.search(self.text):
            raise Unfixable("DeepSpeed keeps the gradients where they cannot be divided")
        if has_gradient_hooks(self.effects):
            raise Unfixable("a hook would see the gradients before they are divided")
        lines = self._agreement(events, optimizers[0])
        group, parameter, level = self.group, self.parameter, self.level
        quote = quote_of(self.text)
        groups = " + ".join(f"{optimizer}.param_groups" for optimizer in optimizers)
        return [
            *lines,
            f"for {group} in {groups}:",
            f"{level}for {parameter} in {group}[{quote}params{quote}]:",
            f"{level * 2}if {parameter}.grad is not None:",
            f"{level * 3}{parameter}.grad /= {self.total} or 1",
        ]

    def _agreement(self, events: list[Event], optimizer: str) -> list[str]:
        """Processes average their gradients, and would drift apart if they divided differently."""
        accelerators = (accelerator_of(self.effects, b) for b in only(Backward, events))
        accelerator = next(filter(None, accelerators), "")
        if not (accelerator or is_distributed(self.text)):
            return []
        if self.effects.imports.get("torch") is None:
            raise Unfixable("the processes must share their counts, which needs `import torch`")
        total, quote = self.total, quote_of(self.text)
        if accelerator:
            return [
                f"{total} = torch.tensor(float({total}), device={accelerator}.device)",
                f"{total} = {accelerator}.reduce({total}, {quote}mean{quote}).item()",
            ]
        aliases = (
            name for name, path in self.effects.imports.items() if path == "torch.distributed"
        )
        dist = next((name for name in aliases if name != "torch"), "torch.distributed")
        device = f"{optimizer}.param_groups[0][{quote}params{quote}][0].device"
        return [
            f"if {dist}.is_initialized():",
            f"{self.level}{total} = torch.tensor({total}, device={device})",
            f"{self.level}{dist}.all_reduce({total})",
            f"{self.level}{total} = {total}.item() / {dist}.get_world_size()",
        ]


def has_gradient_hooks(effects: Effects) -> bool:
    calls = (call for statement in effects.statements for call in flow.calls(statement))
    return any(call.last_name in _HOOKS for call in calls)


def is_distributed(text: str) -> bool:
    return bool(_DISTRIBUTED.search(text))


def _optimizers(events: list[Event], place: nodes.Statement) -> list[str]:
    """Each optimizer that steps, as it is spelt at `place`."""
    spelled: dict[str, None] = {}
    for step in only(Step, events):
        statement, key = step.at.statement, flow.variable(step.spelling)
        is_shared = key.startswith("self.") or statement.function is place.function
        loops = (s for s in statement.ancestors() if not place.is_inside(s))
        if not (key and is_shared and step.spelling):
            raise Unfixable("the optimizer is out of reach where its gradients must be divided")
        match next((loop for loop in loops if key in flow.written(loop)), None):
            case None:
                spelled[step.spelling.code] = None
            case nodes.For(iterable=nodes.Display(items=items)):
                spelled.update((operand(item.code), None) for item in items)
            case _:
                raise Unfixable("the optimizers are not listed where they step")
    return list(spelled)


def _require_all_clipped_are_stepped(events: list[Event]) -> None:
    """Gradients that are not divided would swell the norm."""
    stepped = [step.optimizer.parameters for step in only(Step, events)]
    for clip in only(Clip, events):
        target = clip.target
        if isinstance(target, Parameters) and all(
            target.holds_all(some) and not some.holds_all(target) for some in stepped
        ):
            raise Unfixable("the clipping covers weights that no optimizer holds")
