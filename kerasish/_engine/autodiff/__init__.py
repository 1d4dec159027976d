"""Reverse-mode differentiation: one backward walk, shared by the eager tape and by graphs."""

from kerasish._engine.autodiff import control as control  # Gives the control primitives their gradients.
