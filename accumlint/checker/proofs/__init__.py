"""What a fix must prove, whichever rule offers it.

`training` replays the edited source. The others read the code around the edit, and yield what
stands in its way. Those `for_any_edit` also guard `accumulate`.
"""

from accumlint.checker.judging import Key
from accumlint.checker.proofs import (
    arms,
    bystanders,
    conditions,
    gradients,
    readers,
    tensors,
    training,
    users,
)
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.rule_api.faults import Repair


def obstacles(change: Change, key: Key, repair: Repair) -> list[Obstacle] | None:
    """What keeps a repair from being safe, or None if it does not even mend its fault."""
    if training.loses_a_comment(change.before.program.source, change.after.program.source):
        return None
    if not training.is_mended(change, key, repair):
        return None
    found = [
        *conditions.obstacles(change),
        *for_any_edit(change),
        *readers.obstacles(change),
        *bystanders.obstacles(change),
        *arms.obstacles(change, key),
        *users.obstacles(change),
        *gradients.lost_clears(change),
        *gradients.changing_weights(change),
    ]
    if not any(obstacle.is_fatal for obstacle in found):
        found += training.obstacles_without_accumulation(change, key)
    return found


def for_any_edit(change: Change) -> list[Obstacle]:
    """The proofs that also hold where an edit means to change the pace of other statements."""
    return [
        *conditions.left_blocks(change),
        *readers.unbound_names(change),
        *gradients.obstacles(change),
        *tensors.obstacles(change),
    ]
