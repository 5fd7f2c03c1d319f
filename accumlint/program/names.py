"""What names suggest. They are the last kind of evidence, after constructors and use."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

# Most patterns are never needed, and compiling all would cost a third of the engine's import.
_compiled = cache(re.compile)


@lru_cache(maxsize=4096)
def _in_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _words(pattern: str, *, unless: str = "(?!)") -> Callable[[str], bool]:
    """A test of whether a name, in any case style, holds `pattern` as whole words."""
    wanted, unwanted = (rf"(?:^|_)(?:{each})(?:_|$)" for each in (pattern, unless))

    @lru_cache(maxsize=4096)
    def matches(name: str) -> bool:
        words = _in_snake_case(name)
        return bool(_compiled(wanted).search(words)) and not _compiled(unwanted).search(words)

    return matches


_SETTINGS = r"args|cfg|config|conf|kwargs|params|name|type|path|state|dict|cls|class"
_HYPERPARAMETERS = r"betas?|eps|epsilon|decay|momentum|grouped|parameters|groups?|rate|use"

optimizer = _words(
    r"[a-z]*optimi[sz]ers?[a-z]?|[a-z]?optims?|opts?[dg]?|^_?(?:sgd|adamw?|rmsprop)$",
    unless=rf"{_SETTINGS}|{_HYPERPARAMETERS}|sched\w*|ema|level|steps?",
)
algorithm = _words(r"sgd|[a-z]?adam[a-z]?|rmsprop")
settings = _words(r"args|cfg|configs?|conf|hparams|opts?|options|flags|settings")
# `opt` and `opts` are as often the parsed options.
options = _words(r"^opts?$")
scheduler = _words(
    r"[a-z]*(?:schedulers?|scheds?|schedule)|sch|lr_policy|lr_decay",
    unless=r"noise|temp\w*|tau|ddpm|ddim|diffusion|sampl\w+|wd|weight|momentum|beta|kl|eps\w*"
    r"|drop\w*|prun\w+|spars\w+|mask\w*|ema|task|aug\w*|loss|batch",
)
scaler = _words(r"[a-z]*scaler")
grad_scaler = _words(r"^_?(?:(?:grad|amp|loss)_?)?scaler$")
model = _words(
    r"[a-z]*(?:models?|net|network)[a-z]?|module|agent|student|learner", unless=_SETTINGS
)
loss = _words(r"[a-z]*loss(?:es)?|nll|cost|objective")
loss_function = _words(r"[a-z]*loss(?:es)?|criteri(?:on|a)|crit|objectives?|cross_entropy|kl_div")
loader = _words(r"[a-z]*loader|dl", unless=r"iter|iterator|it|len|num|size|dict|list|cycle")
loaders = _words(r"[a-z]*loaders|dls")
dataset = _words(r"[a-z]*(?:datasets?|data)|ds|trainset|set|examples|features|samples")
batches = _words(r"[a-z]*batch(?:es)?|chunks?|mbs?")
fetch = _words(r"(?:get|next|sample|load|fetch)_(?:[a-z]+_)?[a-z]*batch$")
endless = _words(r"cycl\w+|infinite|inf|forever|repeat\w*|endless|iter|iterable|iterator|stream\w*")
epoch = _words(r"epochs?|ep")
position = _words(r"idx|index|i|it|itr|iter|iteration|step|nb", unless=r"epochs?|max|total|num")
progress = _words(
    r"steps?|iters?|iterations?|idx|batches|count(?:er)?",
    unless=r"max|total|start|per|updates?|optim\w*",
)
amount = _words(r"[a-z]*sizes?|num|counts?|numel|bsz?")
batch_size = _words(r"batch_?size|bsz?")
scale = _words(r"[a-z]*scal(?:e|er|ing)")
window = _words(r"[a-z]*accum\w*|acc|micro\w*|update_freq|iter_size|subdivisions?")
gradient = _words(r"[a-z]*grad(?:ient)?s?", unless=r"no|requires|enabled?|accum\w*|checkpoint\w*")
clearing = _words(r"zero|clear|reset|zerograds?|cleargrads?")
clipping = _words(r"clip(?:per|ping)?", unless=r"sample|dp|private|step|zero|update|accum\w*|cam")
# What is done to gradients without clearing them.
handling = _words(r"clip\w*|list|get|(?:all)?reduce|average|sync\w*|(?:un|re)?scale|normali[sz]e")
backup = _words(r"(?:back_?up|restore|stash|save|store)_grad\w*|grads?_back_?up")
weights = _words(r"weights?|weighting|advantages?|adv|masks?|rewards?")
measuring = _words(r"norms?|stats?|log|plot|print|check", unless=r"clip\w*|scale")
# Calls that take a model or an optimizer and leave its gradients alone.
harmless = _words(
    r"lrs?|learning_rate|save\w*|checkpoint\w*|ckpt|log\w*|print|plot|ema|eval\w*|valid\w*|val"
    r"|test|load|summary|watch|state_dict|warmup|sched\w*|format|info|debug|append|add_(?:scalars?|histogram)"
)
recording = _words(r"save\w*|checkpoint\w*|ckpt|log\w*|print|watch|summary", unless=r"images?|eval")
# What is too costly to repeat for nothing.
costly = _words(r"save\w*|checkpoint\w*|ckpt|state_dict|eval\w*|valid\w*|test", unless=r"log|print")
freezing = _words(r"requires?_grad|[a-z]*freeze|toggle\w*")
# Calls that take a loss and only show it or average it.
reporting = _words(r"update|set_\w+|write|add|record|report|display|track|item|float|str")
finiteness = _words(r"[a-z]*nan|[a-z]*inf|[a-z]*finite|overflow\w*")
learning_rate = _words(r"^(?:lr|learning_rate)$")
data_source = _words(r"[a-z]*(?:datasets?|sampler)|ds|trainset")
# Parameters by which a caller says that this micro-batch closes a window.
closing = _words(
    r"^(?:(?:do|should|need)_(?:update|step|optimi[sz]e)|update_(?:grad|weights|params))$"
)
# Attributes that a framework changes from one batch to the next.
per_batch = _words(
    r"[a-z]*nan|[a-z]*inf|[a-z]*finite|overflow\w*|oom|skip\w*|sync_grad\w*|boundary|last|first"
    r"|should_\w+|end_of_\w+|is_accumulating"
)
callback = _words(r"hooks?|callbacks?|cbs?|^(?:on|before|after|pre|post)|fire|trigger|strategy")
accelerator = _words(r"accelerator")
fabric = _words(r"fabric")
engine = _words(r"engine|deepspeed")
trainer = _words(r"trainer")
tokens = _words(r"tokens?|ntokens|words|mask")
penalty = _words(r"penalty|loss|reversal|reverse")
method = _words(r"^(?:compute|calc\w*|get|forward|run|train\w*)|step$")
# Methods that many a library's object has, so that the project's namesakes say nothing.
common_method = _words(r"^_*(?:step|update|train|fit|run|apply|reset|clear|flush|call|backward)_*$")
interval = _words(r"every|freq\w*|interval|steps?", unless=r"after|warmup")
weight_average = _words(r"ema|swa", unless=r"loss\w*|meter|reward|acc|time|decay|beta|stats?")
average_update = _words(r"update_(?:\w+_)?ema|ema_update|step_ema")
plain_context = _words(r"autocast|nullcontext|suppress|tqdm|open|timer?|record_function|join")
overfitting = _words(r"overfit\w*")
tasks = _words(r"tasks|tasksets?|datasets?")
# The words of a comment about the forward and backward passes, and of one about the update.
passes = _words(r"forward|backward|predict\w*|loss|train\w*|comput\w*|calculat\w*")
updating = _words(r"zero\w*|clear\w*|reset\w*|clip\w*|grad\w*|schedul\w*|unscal\w*|rate|lr")
process_count = _words(r"num_processes|world_size|n_?gpus?|num_gpus|num_devices")


def window_in(code: str) -> bool:
    return any(map(window, re.findall(r"\w+", code)))


def scheduler_class(name: str) -> bool:
    return name.endswith(("LR", "WarmRestarts", "OnPlateau")) or scheduler(name)


def average_class(name: str) -> bool:
    return name[:1].isupper() and (weight_average(name) or name == "ExponentialMovingAverage")


def acts_by_mode(text: str) -> bool:
    """Whether it names a layer that acts by the mode, or does if it is given a dropout."""
    parts = ("dropout", "batchnorm", "instancenorm", "spectral", "transformer", "rrelu")
    return any(map(text.lower().__contains__, parts))
