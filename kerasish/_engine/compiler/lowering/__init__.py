"""Turns each node into steps. A family's file registers its rules; a node without one runs in NumPy."""

from kerasish._engine.compiler.lowering import collective as collective
from kerasish._engine.compiler.lowering import control, convolution, elementwise, moves, products, reductions, rows
from kerasish._engine.compiler.lowering.frame import Frame

__all__ = ["Frame", "control", "convolution", "elementwise", "moves", "products", "reductions", "rows"]
