"""The ops: NumPy's functions and those of neural networks, on tensors, with gradients."""

from kerasish.ops.control import *
from kerasish.ops.core import *
from kerasish.ops.elementwise import *
from kerasish.ops.gradients import *
