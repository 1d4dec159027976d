"""Turns each node into steps. A family's file registers its rules; a node without one runs in NumPy."""

from kerasish._engine.compiler.lowering import (
    blocks,
    collective,
    control,
    convolution,
    elementwise,
    moves,
    products,
    reductions,
    rows,
    winograd,
)
from kerasish._engine.compiler.lowering.frame import Frame

__all__ = [
    "Frame",
    "blocks",
    "collective",
    "control",
    "convolution",
    "elementwise",
    "moves",
    "products",
    "reductions",
    "rows",
    "winograd",
]
