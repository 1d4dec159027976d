"""Decides whether an eager call of a layer would run only built-in code, so that a plan may stand in for it.

A user's own Python must run on every eager call, with real values. It can be a subclass, or a function or object in a
built-in layer's attribute, or a function among the arguments of an op in a Functional model.
"""

from collections.abc import Iterable
from typing import Any

from kerasish._base.authorship import is_builtin_value
from kerasish._serialization.registry import is_builtin
from kerasish.ops.symbolic import Call, Operation


def runs_only_builtin_code(family: Iterable[Any]) -> bool:
    """`family` is a layer and all the layers inside it."""
    return all(_is_builtin_layer(layer) and _suits_a_plan(layer) for layer in family)


def _is_builtin_layer(layer: Any) -> bool:
    if not is_builtin(type(layer)) or not is_builtin(type(layer).call):
        return False
    attributes = vars(layer)
    values = [value for name, value in attributes.items() if name not in layer._untracked]
    return is_builtin_value(values) and all(map(_is_builtin_call, attributes.get("_graph_calls") or ()))


def _suits_a_plan(layer: Any) -> bool:
    """Only float32 has kernels, and losses that a call adds cannot leave a plan."""
    if not layer._is_listed:  # A `Function` calls layers that are not in its family, so nothing has looked at them.
        return False
    return layer.dtype not in ("float16", "float64") and layer.activity_regularizer is None and not layer._losses


def _is_builtin_call(call: Call) -> bool:
    function = call.operation.function if isinstance(call.operation, Operation) else call.operation
    return is_builtin_value([function, call.args, call.kwargs])
