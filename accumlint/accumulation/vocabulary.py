"""What names suggest about the statements around an update."""

import re
from collections.abc import Callable


def _words(pattern: str) -> Callable[[str], bool]:
    wanted = re.compile(rf"(?:^|[_.])(?:{pattern})(?:[_.]|$)")
    return lambda name: bool(wanted.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


batch_size = _words(r"[a-z]*batch_?size|bs|bsz|batch_sz|mb_size")
batches_per_epoch = _words(
    r"[a-z]+_per_epoch|(?:n|nb|num|total)_?(?:train_)?batch(?:es|s)?|epoch_(?:len\w*|size)"
    r"|len_\w*(?:loader|epoch)|\w*loader_len\w*"
)
step_count = _words(r"[a-z]*steps?|n?iters?|iterations?|itr|it|updates?")
held_out = _words(r"val|valid\w*|eval\w*|test\w*|dev")
progress_bar = _words(r"tqdm\w*|[pt]?bar|progress\w*|track|log_every")
clock = _words(r"time|timer|perf_counter|monotonic|now|elapsed|tic|toc")
reporting = _words(
    r"print\w*|log\w*|[a-z]*writer|write|stdout|wandb|[a-z]*meters?|metrics?|stats|summary|display"
    r"|set_postfix\w*|set_description\w*|[pt]?bar|progress\w*|info|debug|warn\w*"
)
housekeeping = _words(r"cuda|gc|barrier|synchronize|requires_grad|set_grad_enabled|sleep")
forgetting = _words(r"reset|detach|init_hidden|repackage\w*")
drawing = _words(
    r"^next$|^__next__$|(?:get|next|sample|load|fetch|make|random|generate)_\w*batch\w*|sample\w*"
    r"|rand|randn|randint|randperm|choice|choices|multinomial"
)
weights = _words(r"parameters|state_dict|weights?|bias|buffers|params")
rate = _words(r"lrs?|learning_rate|weight_decay|momentum")
size = _words(r"^len$|^size$|^shape$|^numel$|^sum$")
