"""Arithmetic, comparisons and logic, element by element, with broadcasting and Keras's type promotion."""

from collections.abc import Callable
from typing import Any

from kerasish._engine.core.convert import as_tensor, promote
from kerasish._engine.primitives import elementwise as e
from kerasish._symbolic import op


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return op(function)


def _unary(name: str, rule: Callable[..., Any], doc: str, at_least: type | None = None) -> Callable[..., Any]:
    return _named(lambda x: rule(*promote(x, at_least=at_least)), name, doc)


def _binary(name: str, rule: Callable[..., Any], doc: str, at_least: type | None = None) -> Callable[..., Any]:
    return _named(lambda x1, x2: rule(*promote(x1, x2, at_least=at_least)), name, doc)


def _logical(name: str, rule: Callable[..., Any], doc: str) -> Callable[..., Any]:
    return _named(lambda x1, x2: rule(as_tensor(x1, "bool"), as_tensor(x2, "bool")), name, doc)


add = _binary("add", e.add, "`x1 + x2`.")
subtract = _binary("subtract", e.subtract, "`x1 - x2`.")
multiply = _binary("multiply", e.multiply, "`x1 * x2`.")
divide = _binary("divide", e.divide, "`x1 / x2`.", float)
true_divide = _binary("true_divide", e.divide, "`x1 / x2`.", float)
floor_divide = _binary("floor_divide", e.floor_divide, "`x1 // x2`.")
mod = _binary("mod", e.mod, "`x1 % x2`, with the sign of `x2`.")
power = _binary("power", e.power, "`x1 ** x2`.")
maximum = _binary("maximum", e.maximum, "The greater of two, or NaN if either is.")
minimum = _binary("minimum", e.minimum, "The lesser of two, or NaN if either is.")
negative = _unary("negative", e.negative, "`-x`.")
absolute = _unary("absolute", e.absolute, "The size of `x` without its sign.")
square = _unary("square", lambda x: e.multiply(x, x), "`x * x`.", int)
sqrt = _unary("sqrt", e.sqrt, "The square root.", float)
exp = _unary("exp", e.exp, "e to the power of `x`.", float)
log = _unary("log", e.log, "The natural logarithm.", float)
tanh = _unary("tanh", e.tanh, "The hyperbolic tangent.", float)
equal = _binary("equal", e.equal, "`x1 == x2`.")
not_equal = _binary("not_equal", e.not_equal, "`x1 != x2`.")
less = _binary("less", e.less, "`x1 < x2`.")
less_equal = _binary("less_equal", e.less_equal, "`x1 <= x2`.")
greater = _binary("greater", lambda a, b: e.less(b, a), "`x1 > x2`.")
greater_equal = _binary("greater_equal", lambda a, b: e.less_equal(b, a), "`x1 >= x2`.")
logical_and = _logical("logical_and", e.bitwise_and, "Whether both are true.")
logical_or = _logical("logical_or", e.bitwise_or, "Whether either is true.")
logical_xor = _logical("logical_xor", e.bitwise_xor, "Whether exactly one is true.")
logical_not = _named(lambda x: e.invert(as_tensor(x, "bool")), "logical_not", "Whether `x` is false.")
