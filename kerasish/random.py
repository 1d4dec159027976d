"""Random tensors. A draw is a hash of a seed, a call counter and the element's position.

So a draw is the same eager and compiled, on any number of threads or ranks, and it fuses with its neighbours.
Every function takes a `seed`: a `SeedGenerator` gives new numbers on each call, an int gives the same
ones each time, and `None` stands for a global generator.
"""

import math
import numbers
import operator
import random as python_random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from kerasish._base import naming, reads, strategy
from kerasish._base.arguments import ArgumentTypeError
from kerasish._base.missing_names import missing_name_handler
from kerasish._engine import (
    Concrete,
    Shape,
    Spec,
    SymbolicDim,
    Tensor,
    Variable,
    argmax,
    argsort,
    as_tensor,
    broadcast_to,
    context,
    dropout_scale,
    dropout_threshold,
    dtypes,
    elementwise,
    gather,
    host_call,
    insert_axis,
    iota,
    is_traced_size,
    may_equal,
    move_axis,
    row,
    with_nones,
)
from kerasish._serialization.config_capture import Configurable
from kerasish.ops.symbolic import op

__all__ = [
    "SeedGenerator",
    "beta",
    "binomial",
    "categorical",
    "dropout",
    "gamma",
    "normal",
    "randint",
    "shuffle",
    "truncated_normal",
    "uniform",
]

# This generator is separate from Python's global one, so that a user's own draws do not change our seeds.
_default_seeds = python_random.Random()
_stream_seeds = python_random.Random()

_STREAM_STRIDE = 0x632BE5AB  # An odd constant that spreads the streams of one seed over the uint32 range.


def fresh_seed() -> int:
    """A seed for something that was given none. The sequence is fixed by `set_random_seed`."""
    return _default_seeds.randrange(1, 2**31)


def fresh_stream_seed() -> int:
    """Like `fresh_seed`, for a stage of a data set. Adding a stage thus leaves a model's first weights as they are."""
    return _stream_seeds.randrange(1, 2**31)


def _initial_state(seed: Any) -> np.ndarray:
    if not isinstance(seed, numbers.Integral):
        raise ArgumentTypeError(f"A seed must be an int or None (or, for a draw, a SeedGenerator), got {seed!r:.80}.")
    return np.array([int(seed) % 2**32, 0], np.uint32)


class SeedGenerator(Configurable):
    """A seed that advances with each draw, also in compiled functions. Keep one in each random layer.

    Args:
        seed: an int, or `None` for one from the global sequence.
        name: the scope of `state`, a uint32 variable that holds the seed and the count of draws.
    """

    def __init__(self, seed: int | None = None, name: str | None = None, **kwargs: Any) -> None:
        if kwargs:
            raise ValueError(f"SeedGenerator does not take {', '.join(kwargs)}. Its arguments are seed and name.")
        self.seed = seed
        self.name = name or naming.unique_name("seed_generator")
        with naming.name_scope(self.name):
            start = _initial_state(fresh_seed() if seed is None else seed)
            self.state = Variable(start, trainable=False, name="seed_generator_state")

    def next(self, ordered: bool = True) -> Tensor:
        """Return the state, and advance it by one draw. If not `ordered`, it jumps to an unrelated state instead."""
        context.wait_for_turn()
        with context.untaped(), strategy.current().replicated(synchronize=False):
            state = self.state.value
            if ordered:
                self.state.assign(state + np.array([0, 1], np.uint32))
            else:
                self.state.assign(_bits32(state, (2,), stream=-1))
        return state


Seed = int | SeedGenerator | Concrete | None  # A tensor is the state of a generator: a seed and a counter.

_global_generator = SeedGenerator(name="global_seed_generator")
_unseeded_source: ContextVar[SeedGenerator] = ContextVar("kerasish_unseeded_source", default=_global_generator)


@contextmanager
def drawing_from(generator: SeedGenerator) -> Iterator[None]:
    """Let `generator` take the place of the global one, on this thread."""
    token = _unseeded_source.set(generator)
    try:
        yield
    finally:
        _unseeded_source.reset(token)


def set_random_seed(seed: int) -> None:
    """Seed Python's, NumPy's and kerasish's generators, so that a script gives the same bits on every run."""
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise ValueError(f"set_random_seed needs an int in 0..2**32 - 1, got {seed!r}.")
    python_random.seed(int(seed))
    np.random.seed(seed)
    _default_seeds.seed(f"kerasish {seed}")
    _stream_seeds.seed(f"kerasish streams {seed}")
    with context.eagerly():
        # Existing plans read this variable, so it is assigned and not replaced.
        _global_generator.state.assign(_initial_state(fresh_seed()))


def _next_key(seed: Seed) -> Tensor:
    """The key of one draw: a seed and a counter, as two uint32. A generator advances."""
    if seed is None:
        reads.depend_on_result(_unseeded_source.get, "the generator of unseeded draws")
        return _unseeded_source.get().next()
    if isinstance(seed, SeedGenerator):
        return seed.next()
    if isinstance(seed, Concrete) and seed.shape == (2,):
        return as_tensor(seed, "uint32")
    return as_tensor(_initial_state(seed))


def _as_shape(shape: Any) -> Shape:
    sizes = (shape,) if isinstance(shape, numbers.Integral | SymbolicDim) else tuple(shape)
    if any(size is None for size in sizes):
        raise ValueError(f"A random tensor needs a known shape, got {sizes}. Take sizes from ops.shape(x).")
    return tuple(size if is_traced_size(size) else operator.index(size) for size in sizes)


def _bits32(key: Tensor, shape: Shape, stream: int = 0) -> Tensor:
    """32 random bits for each element. The streams of one key are independent."""
    seed = row(key, 0)
    if stream != 0:
        seed = seed + np.uint32(stream * _STREAM_STRIDE % 2**32)
    positions = strategy.current().offset_draw(as_tensor(iota(shape=shape), "uint32"))
    return elementwise.random_bits(seed, row(key, 1), positions)


def _bits63(key: Tensor, shape: Shape, stream: int = 0) -> Tensor:
    """63 random bits for each element, as an int64 that is not negative."""
    high = as_tensor(_bits32(key, shape, stream=2 * stream), "int64")
    low = as_tensor(_bits32(key, shape, stream=2 * stream + 1), "int64")
    return high * 2**31 + elementwise.right_shift(low, as_tensor(1, "int64"))


def _unit_uniform(key: Tensor, shape: Shape, dtype: str, stream: int = 0, with_zero: bool = True) -> Tensor:
    """Uniform floats in [0, 1), or in (0, 1) if not `with_zero`. They lie on a grid that `dtype` holds exactly."""
    if dtype == "float64":
        bits = _bits63(key, shape, stream)
        bit_count = 63
    else:
        bits = _bits32(key, shape, stream)
        bit_count = 32
    precision = np.finfo(dtype).nmant + 1
    numerator = elementwise.right_shift(bits, as_tensor(bit_count - precision, bits.dtype))
    if not with_zero:
        numerator = elementwise.bitwise_or(numerator, as_tensor(1, bits.dtype))
    if numerator.dtype == "uint32":
        numerator = as_tensor(numerator, "int32")  # Processors convert signed integers to floats faster.
    return as_tensor(numerator, dtype) * 2.0**-precision


def _float_dtype(dtype: Any, owner: str) -> str:
    dtype = dtypes.standardize_dtype(dtype)
    if not dtypes.is_float(dtype):
        raise ValueError(f"random.{owner} gives floats, but dtype is {dtype!r}. For integers use random.randint.")
    return dtype


def _at_least_float32(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


@op
def uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Any:
    """Floats spread evenly from `minval` up to `maxval`."""
    dtype = _float_dtype(dtype, "uniform")
    low = as_tensor(minval, dtype)
    high = as_tensor(maxval, dtype)
    return low + (high - low) * _unit_uniform(_next_key(seed), _as_shape(shape), dtype)


def _sine(x: Tensor) -> Tensor:
    """The sine by its Taylor series, within 1e-9 for |x| <= pi/2. Unlike the C library's sine, it vectorises."""
    square = x * x
    total = as_tensor(1 / math.factorial(13), x.dtype)
    for power in range(11, 0, -2):
        total = 1 / math.factorial(power) - square * total
    return x * total


@op
def normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Any:
    """Floats from a normal distribution."""
    dtype = _float_dtype(dtype, "normal")
    shape = _as_shape(shape)
    key = _next_key(seed)
    working_dtype = _at_least_float32(dtype)
    # This is the Box-Muller transform. Only the sine is used, so the angle needs only half a turn.
    radius = elementwise.sqrt(-2 * elementwise.log(_unit_uniform(key, shape, working_dtype, with_zero=False)))
    angle = (_unit_uniform(key, shape, working_dtype, stream=1, with_zero=False) - 0.5) * math.pi
    return as_tensor(mean, dtype) + as_tensor(stddev, dtype) * as_tensor(radius * _sine(angle), dtype)


@op
def truncated_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Any:
    """Floats from the part of a normal distribution that is within two `stddev` of the `mean`."""
    dtype = _float_dtype(dtype, "truncated_normal")
    unit = _unit_uniform(_next_key(seed), _as_shape(shape), _at_least_float32(dtype), with_zero=False)
    target = (2 * unit - 1) * math.erf(math.sqrt(2))
    # This inverts the CDF: Newton's method solves erf(x) = target, starting from two terms of the inverse's series.
    slope = math.sqrt(math.pi) / 2
    x = slope * target * (1 + math.pi / 12 * target * target)
    for _ in range(5):
        x = x - (elementwise.erf(x) - target) * slope * elementwise.exp(x * x)
    bound = as_tensor(2, dtype)
    standard = elementwise.minimum(elementwise.maximum(as_tensor(x * math.sqrt(2), dtype), -bound), bound)
    return as_tensor(mean, dtype) + as_tensor(stddev, dtype) * standard


@op
def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Seed = None) -> Any:
    """Integers spread evenly over `minval <= n < maxval`."""
    dtype = dtypes.standardize_dtype(dtype)
    if not dtypes.is_integer(dtype):
        raise ValueError(f"random.randint gives integers, but dtype is {dtype!r}. For floats use random.uniform.")
    if isinstance(minval, numbers.Integral) and isinstance(maxval, numbers.Integral):
        limits = np.iinfo(dtype)
        if not (limits.min <= int(minval) <= int(maxval) <= limits.max + 1 and int(maxval) - int(minval) < 2**63):
            raise ValueError(f"random.randint needs minval <= maxval, within {dtype}. Got {minval} and {maxval}.")
    low = as_tensor(minval, "int64")
    span = elementwise.maximum(as_tensor(maxval, "int64") - low, as_tensor(1, "int64"))
    return as_tensor(low + _bits63(_next_key(seed), _as_shape(shape)) % span, dtype)


@op
def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Seed = None) -> Any:
    """Classes drawn with probabilities `softmax(logits)`: shape (batch, classes) to (batch, num_samples)."""
    logits = as_tensor(logits)
    if logits.ndim != 2:
        raise ValueError(f"random.categorical needs logits of shape (batch, classes), got {with_nones(logits.shape)}.")
    working_dtype = _at_least_float32(logits.dtype)
    batch, classes = logits.shape
    unit = _unit_uniform(_next_key(seed), _as_shape((batch, num_samples, classes)), working_dtype, with_zero=False)
    # This is the Gumbel-max trick: with this noise added, each logit is the largest with its own probability.
    noisy_logits = insert_axis(as_tensor(logits, working_dtype), 1) - elementwise.log(-elementwise.log(unit))
    return as_tensor(argmax(noisy_logits), dtype)


def _noise_shape(noise_shape: Any, shape: Shape) -> Shape:
    """The shape of a dropout mask for inputs of `shape`, with each `None` filled in."""
    if noise_shape is None:
        return shape
    given = tuple(noise_shape)
    if len(given) <= len(shape):
        last_sizes = shape[len(shape) - len(given) :]
        sizes = _as_shape(full if size is None else size for size, full in zip(given, last_sizes, strict=True))
        if all(size == 1 or may_equal(size, full) for size, full in zip(sizes, last_sizes, strict=True)):
            return sizes
    raise ValueError(f"dropout: noise_shape {given} does not broadcast to the inputs' shape {with_nones(shape)}.")


@op
def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Seed = None) -> Any:
    """Set a share `rate` of the elements to zero, and divide the others by `1 - rate`.

    An axis of size 1 in `noise_shape` shares one decision along it, and `None` there is the inputs' size.
    """
    inputs = as_tensor(inputs)
    shape = _noise_shape(noise_shape, inputs.shape)
    if not isinstance(rate, numbers.Real):
        rate = as_tensor(rate, "float32")
        dropped = _unit_uniform(_next_key(seed), shape, "float32") < rate
        scale = as_tensor(elementwise.choose(rate < 1, 1 / (1 - rate), 0), _at_least_float32(inputs.dtype))
        return elementwise.choose(dropped, 0, inputs * scale)
    rate = float(rate)
    if not 0 <= rate <= 1:
        raise ValueError(f"dropout: rate must be between 0 and 1, got {rate}.")
    # A fixed rate is compared with the raw bits, which saves converting them to floats.
    dropped = _bits32(_next_key(seed), shape) < np.uint32(dropout_threshold(rate))
    return elementwise.choose(dropped, 0, inputs * dropout_scale(rate))


def deferred_draw(shape: Shape, seed: Seed) -> tuple[Tensor, Tensor]:
    """For a kernel that makes a draw of `shape` itself: its key, and the position of the first element of each row."""
    rows, *rest = shape
    starts = as_tensor(iota(shape=(rows, *[1] * len(rest))), "uint32") * as_tensor(math.prod(rest) % 2**32, "uint32")
    positions = strategy.current().offset_draw(broadcast_to(starts, shape=shape))
    return _next_key(seed), positions[(slice(None), *[0] * len(rest))]


@op
def shuffle(x: Any, axis: int = 0, seed: Seed = None) -> Any:
    """`x` with its slices along `axis` in a random order."""
    x = as_tensor(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"random.shuffle: there is no axis {axis} in shape {with_nones(x.shape)}.")
    order = argsort(_bits63(_next_key(seed), (x.shape[axis],)))
    return move_axis(gather(move_axis(x, axis, 0), order), 0, axis)


def on_host(sample: Callable[..., Any], shape: Any, dtype: Any, seed: Seed, *parameters: Any) -> Tensor:
    """Draw with NumPy, by calling `sample(generator, *parameters)`. The result has no gradient.

    This is for distributions that are sampled by rejection, and so have no fixed formula to compile.
    """
    shape = _as_shape(shape)
    dtype = dtypes.standardize_dtype(dtype)
    return host_call(
        strategy.current().offset_key(_next_key(seed), shape),
        *[broadcast_to(as_tensor(parameter, "float64"), shape=shape) for parameter in parameters],
        function=lambda key, *arrays: np.asarray(sample(np.random.default_rng(key), *arrays), dtype),
        spec=lambda key, *tensors: Spec(tensors[0].shape if tensors else shape, dtype),
    )


@op
def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Seed = None) -> Any:
    """Floats from the gamma distribution of shape `alpha` and scale 1. No gradient reaches `alpha`."""
    return on_host(np.random.Generator.standard_gamma, shape, _float_dtype(dtype, "gamma"), seed, alpha)


@op
def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Seed = None) -> Any:
    """Floats from the beta distribution, whose mean is `alpha / (alpha + beta)`. No gradient reaches either."""
    return on_host(np.random.Generator.beta, shape, _float_dtype(dtype, "beta"), seed, alpha, beta)


def _sample_binomial(rng: np.random.Generator, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return rng.binomial(counts.astype(np.int64), probabilities)


@op
def binomial(shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Seed = None) -> Any:
    """How many of `counts` trials succeed, each with the given probability. Floats, unless `dtype` says otherwise."""
    return on_host(_sample_binomial, shape, dtype, seed, counts, probabilities)


__getattr__ = missing_name_handler(__name__)
