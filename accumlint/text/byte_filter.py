"""The byte filter: most files hold no training code, and are never parsed.

A sign of training is a few clues, all of which the file's code must show outside its strings and
comments. A clue is any of some patterns. Each starts with a literal, which makes the search fast.
The rarest clue comes first, as the others are sought only where it is found.
"""

import re
from functools import lru_cache

_LOADER = (
    rb"oader",
    rb"OADER",
    rb"dl(?<![a-z]dl)s?(?![a-z])",
    rb"D[Ll](?<![A-Z]DL)[Ss]?(?![A-Za-z])",
)
_CALL = rb"[\s\\]*\("
_SIGNS: tuple[list[tuple[bytes, ...]], ...] = (
    [(rb"backward(?:(?<=\Wbackward)(?<!def backward)|(?<=manual_backward))" + _CALL,)],
    [(rb"zero_grad(?<=[.\s]zero_grad)(?<!def zero_grad)\b",)],
    [(rb"\.step\(",), (rb"opt\w*\.step\(", rb"\.step\(\s*[\w.]*opt")],
    [(rb"accumulate_grad_batches\s*=",)],
    [(rb"trainer\.accumulate_grad_batches",), (rb"def training_step",)],
    [(rb"def compute_loss\b",), (rb"class \w+\([^)]*Trainer",)],
    # A loop whose training calls are all in imported helpers.
    [(rb"optim(?:i[sz]er)?\s*[,)]",), (rb"import\b",), (rb"for\b[^:]*(?:oader|batch)",)],
    # Other libraries' loops are named as not checked.
    [(rb"apply_(?:updates|gradients)" + _CALL,), (rb"jax", rb"optax", rb"tensorflow", rb"keras")],
    [(rb"keras",), (rb"\.compile" + _CALL,), (rb"\.(?:fit|train_on_batch)" + _CALL,)],
    # A loop that only evaluates can still restart or cycle its loader.
    [
        (rb"next(?:__)?" + _CALL,),
        _LOADER,
        tuple(w + _CALL for w in (b"iter", b"iter__", b"enumerate", b"zip")),
    ],
    [(rb"oader",), (rb"break\b",), (rb"for\b[^:]*oader", rb"DataLoader" + _CALL)],
    [(rb"itertools",), (rb"cycle\b",), _LOADER],
)
_SUPPRESSIONS = ((b"accumlint:",), (b"noqa", b"ACC"))
# A string of one word is left, as a key such as "train_loader" names its value.
_STRING_OR_COMMENT = (
    rb"""(?s)("\w+"|'\w+')|#[^\r\n]*"""
    rb'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""'
    rb"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''"
    rb'|"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
    rb"|'[^'\\\r\n]*(?:\\.[^'\\\r\n]*)*'"
)


def may_train(data: bytes, *, is_one_module: bool = True) -> bool:
    """Whether any rule could fire on these bytes. In a notebook no string spans two cells."""
    if any(all(word in data for word in words) for words in _SUPPRESSIONS):
        return True
    shown = (sign for sign in _SIGNS if _shows(data, sign))
    return any(not is_one_module or _shows(code_in(data), sign) for sign in shown)


def _shows(data: bytes, sign: list[tuple[bytes, ...]]) -> bool:
    return all(any(re.search(pattern, data) for pattern in clue) for clue in sign)


@lru_cache(maxsize=1)
def code_in(data: bytes) -> bytes:
    # In some declared encodings, half of a character can look like a backslash.
    if b"coding" in data[:200] and not data.isascii():
        return data
    return b"".join(filter(None, re.split(_STRING_OR_COMMENT, data)))
