"""Tells whether an object can run any code but our own."""

from typing import Any

from kerasish._base import tree
from kerasish._base.pickling import Picklable, is_builtin


def is_builtin_value(value: Any) -> bool:
    """Whether every function and callable object in a nested value is our own. Their attributes are not searched."""
    if tree.is_nested(value):
        return all(map(is_builtin_value, value.values() if isinstance(value, dict) else value))
    return not callable(value) or is_builtin(value)


def holds_only_builtin_code(root: object) -> bool:
    """Whether every function, layer, loss or other callable that `root` leads to is defined by kerasish.

    The walk goes through containers and through the attributes of the objects that make up a model.
    """
    pending = [root]
    visited: dict[int, object] = {}  # The values keep their ids from being reused.
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        if isinstance(value, list | tuple | set | frozenset | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif callable(value) or isinstance(value, Picklable):
            if not is_builtin(value):
                return False
            pending += getattr(value, "__dict__", {}).values()
        else:
            continue
        visited[id(value)] = value
    return True
