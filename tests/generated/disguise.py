"""The same program with other names and another layout."""

import ast
import re

_KEPT = {"self", "train"}


def disguised(text):
    """Variables, arguments and attributes of `self` get names that say nothing."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in stored if isinstance(node, ast.Name)}
    bound |= {node.attr for node in stored if _is_field(node)}
    names = {name: f"v{number}" for number, name in enumerate(sorted(bound - imported - _KEPT))}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [names[name] for name in node.names]
        elif _is_field(node):
            node.attr = names.get(node.attr, node.attr)
    # Generated code has no parenthesis inside a string.
    spread = re.sub(r"\((?!\))", "(  # why not\n", ast.unparse(tree))
    return re.sub(r"(?m)^(?:    )+", lambda indent: " " * (len(indent[0]) // 2), spread) + "\n"


def _is_field(node):
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self"
