"""The interface of the engine: all that the rest of the package may import from it.

Only `ops` looks further in, at the primitives. The engine is private, and free to change between releases.
"""

from kerasish._engine.autodiff.cuts import call_differentiably
from kerasish._engine.autodiff.tape import GradientTape
from kerasish._engine.compiler.concrete import Compiled
from kerasish._engine.compiler.eager_plans import NOT_PLANNED, EagerPlans, op_by_op
from kerasish._engine.compiler.function import TensorSpec, function
from kerasish._engine.compiler.partition import ends_a_plan, needs_python
from kerasish._engine.compiler.passes.prune import prune, strip
from kerasish._engine.compiler.passes.simplify import simplify
from kerasish._engine.compiler.rewrite import rewriting
from kerasish._engine.compiler.standalone import FixedFunction, NeedsPythonError, ObjectFile, compile_object
from kerasish._engine.compiler.templates import Templates
from kerasish._engine.compiler.trace_cache import TraceCache
from kerasish._engine.ir import context, dtypes, hooks
from kerasish._engine.ir.convert import as_tensor, cast
from kerasish._engine.ir.dtypes import NUMPY, is_float, standardize_dtype
from kerasish._engine.ir.dynamic import is_traced_size
from kerasish._engine.ir.graph import Graph, Node
from kerasish._engine.ir.indexed_slices import IndexedSlices
from kerasish._engine.ir.operand import Concrete, Operand
from kerasish._engine.ir.primitive import Primitive
from kerasish._engine.ir.shapes import (
    Dim,
    Shape,
    SymbolicDim,
    broadcast_shapes,
    is_known,
    may_equal,
    may_match,
    with_nones,
    with_symbols,
)
from kerasish._engine.ir.tensor import Spec, Tensor
from kerasish._engine.ir.tracing import Traced, trace
from kerasish._engine.ir.variable import Deferred, Variable
from kerasish._engine.primitives import elementwise, reduce, shape
from kerasish._engine.primitives.attention import dropout_scale, dropout_threshold
from kerasish._engine.primitives.control import split_operands
from kerasish._engine.primitives.effects import in_program_order, run_effect
from kerasish._engine.primitives.elementwise import choose
from kerasish._engine.primitives.index import (
    BadIdError,
    check_ids,
    gather,
    host_call,
    merge_duplicates,
    scatter_add,
    scatter_set,
)
from kerasish._engine.primitives.quantized import MAX_TERMS, quantized_conv, quantized_matmul
from kerasish._engine.primitives.reduce import argmax, argsort, sum_
from kerasish._engine.primitives.shape import broadcast_to, full, identity, insert_axis, iota, move_axis, reshape, row
from kerasish._engine.runtime import cache as kernel_cache
from kerasish._engine.runtime.host import describe_machine, set_thread_count, thread_count

__all__ = [
    "BadIdError",
    "Compiled",
    "Concrete",
    "Deferred",
    "Dim",
    "EagerPlans",
    "FixedFunction",
    "GradientTape",
    "Graph",
    "IndexedSlices",
    "MAX_TERMS",
    "NOT_PLANNED",
    "NUMPY",
    "NeedsPythonError",
    "Node",
    "ObjectFile",
    "Operand",
    "Primitive",
    "Shape",
    "Spec",
    "SymbolicDim",
    "Templates",
    "Tensor",
    "TensorSpec",
    "TraceCache",
    "Traced",
    "Variable",
    "argmax",
    "argsort",
    "as_tensor",
    "broadcast_shapes",
    "broadcast_to",
    "call_differentiably",
    "cast",
    "check_ids",
    "choose",
    "compile_object",
    "context",
    "describe_machine",
    "dropout_scale",
    "dropout_threshold",
    "dtypes",
    "elementwise",
    "ends_a_plan",
    "full",
    "function",
    "gather",
    "hooks",
    "host_call",
    "identity",
    "in_program_order",
    "insert_axis",
    "iota",
    "is_traced_size",
    "is_float",
    "is_known",
    "kernel_cache",
    "may_equal",
    "may_match",
    "merge_duplicates",
    "move_axis",
    "needs_python",
    "op_by_op",
    "prune",
    "quantized_conv",
    "quantized_matmul",
    "reduce",
    "reshape",
    "rewriting",
    "row",
    "run_effect",
    "scatter_add",
    "scatter_set",
    "set_thread_count",
    "shape",
    "simplify",
    "split_operands",
    "standardize_dtype",
    "strip",
    "sum_",
    "thread_count",
    "trace",
    "with_nones",
    "with_symbols",
]
