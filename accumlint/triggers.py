"""The byte filter: most files hold no training code, and are never parsed.

A sign is some words, which are quick to look for, and a pattern that the file's code must then
match outside its strings and comments.
"""

import re
from functools import lru_cache

_LOADER = rb"(?i:loader)|(?<![a-z])dls?(?![a-z])|Dl"
_SIGNS = (
    ((b"backward",), [rb"(?<!def )\b(?:manual_)?backward[\s\\]*\("]),
    ((b"zero_grad",), [rb"\.[\s\\]*zero_grad\b"]),
    ((b".step(", b"opt"), [rb"opt\w*\.step\(|\.step\(\s*[\w.]*opt"]),
    ((b"accumulate_grad_batches",), [rb"accumulate_grad_batches\s*="]),
    ((b"compute_loss", b"Trainer"), [rb"def compute_loss\b", rb"\bclass \w+\([^)]*Trainer"]),
    # A loop that only evaluates can still restart or cycle its loader.
    ((b"next",), [rb"\bnext\b|__next__", rb"\b(?:iter|__iter__|enumerate|zip)[\s\\]*\(", _LOADER]),
    ((b"break", b"oader"), [rb"\bbreak\b", rb"\bfor\b[^:]*oader|DataLoader[\s\\]*\("]),
    ((b"itertools", b"cycle"), [rb"\bcycle\b", _LOADER]),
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


def may_train(data: bytes) -> bool:
    """Whether any rule could fire on these bytes."""
    if any(all(word in data for word in words) for words in _SUPPRESSIONS):
        return True
    return any(
        all(word in data for word in words)
        and all(re.search(pattern, data) for pattern in patterns)
        and all(re.search(pattern, _code_in(data)) for pattern in patterns)
        for words, patterns in _SIGNS
    )


@lru_cache(maxsize=1)
def _code_in(data: bytes) -> bytes:
    # In some declared encodings, half of a character can look like a backslash.
    if b"coding" in data[:200] and not data.isascii():
        return data
    return b"".join(filter(None, re.split(_STRING_OR_COMMENT, data)))
