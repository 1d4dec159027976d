"""A specialized template is the graph that tracing would have given, for every op, layer and whole step."""

import itertools
import operator
import pickle
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerasish
from kerasish import hub, layers, ops, tree
from kerasish._engine import Compiled, Graph, Tensor, as_tensor, needs_python, op_by_op, prune, simplify, strip
from kerasish._engine.compiler import templates
from kerasish._engine.compiler.templates import Template, with_sizes
from kerasish._engine.ir.dynamic import SizeTrace
from kerasish._engine.ir.graph import interpret
from kerasish.models.steps import TracedStep
from tests.comparison import assert_matches
from tests.hub import tiny
from tests.layers import cases, preprocessing_cases, recurrent_cases
from tests.ops import table
from tests.ops.test_against_keras import arrays_of, call

# The arithmetic.

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max]
USES = [
    lambda n: n if n < 5 else -n,
    lambda n: 7 if n else n,
    lambda n: abs(n) + (n in {2, 3}) + (n in (4, 5)),
    lambda n: len(range(n)) + len(f"{n}") + len(str((n,))),
    lambda n: int(np.prod([n, 2])) + int(n / 2) + int(n * 1.5) + int(np.int64(2) * n),
    lambda n: n + (isinstance(n, int) and n > 3) + (n is None or n == "three"),
]
SMALL = st.integers(0, 9)


@given(
    st.lists(st.tuples(st.sampled_from(ARITHMETIC + USES), SMALL, SMALL), min_size=1, max_size=4),
    st.tuples(SMALL, SMALL),
)
def test_a_replay_gives_what_python_would_or_refuses(program, traced_inputs):
    def run(inputs):
        values = [*inputs, 3]
        for function, left, right in program:
            operands = values[left % len(values)], values[right % len(values)]
            values.append(function(*operands) if function in ARITHMETIC else function(operands[0]))
        return values

    sizes = SizeTrace(traced_inputs)
    try:
        results = run(sizes.inputs)
    except ZeroDivisionError:
        return
    assert sizes.replay(traced_inputs) is not None
    for inputs in itertools.product(range(10), repeat=2):
        if (values := sizes.replay(inputs)) is not None:
            assert [result if type(result) is int else values[result.position] for result in results] == run(inputs)


def test_a_comparison_keeps_a_trace_valid_for_all_sizes_with_the_same_outcome():
    sizes = SizeTrace([10])
    assert sizes.inputs[0] * 2 >= 16
    assert [length for length in range(12) if sizes.replay([length])] == [8, 9, 10, 11]


def test_a_size_that_outlives_its_trace_is_a_plain_number():
    sizes = SizeTrace([10])
    [length] = sizes.inputs
    sizes.finished = True
    assert [type(each) for each in (length + 1, pickle.loads(pickle.dumps(length)), *ops.zeros(length).shape)] == [
        int
    ] * 3
    assert sizes.replay([3]) is not None


# Graphs.


def described(graph, names=None):
    """All that a graph says, as nested lists that compare by value. A size that is not an int is an error."""
    names = {} if names is None else names

    def describe(value):
        if isinstance(value, Graph):
            return described(value, names)
        if isinstance(value, Tensor):
            name = names.setdefault(value, len(names)) if value.array is None else value.array.tobytes()
            return [name, describe(value.shape), value.dtype]
        if isinstance(value, tuple | list):
            return list(map(describe, value))
        return type(value).__name__, repr(value)

    nodes = [[node.primitive.name, node.inputs, node.outputs, list(node.params.items())] for node in graph.nodes]
    return describe([graph.inputs, nodes, graph.outputs])


def tidied(compiled):
    return prune(simplify(prune(strip(compiled.traced.graph))))


def assert_equivalent(graph, expected):
    """Only a loop may differ in form: a constant that is made from sizes in its body becomes one of its operands."""
    if described(graph) != described(expected):
        assert any(node.subgraphs() for node in expected.nodes)
        random = np.random.default_rng(0)
        arrays = [random.uniform(0.1, 1, x.shape).astype(x.dtype) for x in expected.inputs]
        assert_matches(interpret(graph, arrays), interpret(expected, arrays), atol=0, rtol=0)


def shapes_served(trace, specs, dynamic_axes, other_specs):
    """Check a template against a plain trace on each of `other_specs` that it fits, and count those."""
    template = Template(trace, specs, dynamic_axes)
    fitting = [each for each in other_specs if template.fits(each)]
    for each in [specs, *fitting]:
        specialized, plain = template.specialized(each).compiled, trace(each).compiled
        assert_equivalent(tidied(specialized), tidied(plain))
        assert (specialized.traced.read, specialized.traced.written) == (plain.traced.read, plain.traced.written)
    return len(fitting)


def tracer(function, with_gradients=True):
    """Traces a function's results, and the gradients of their sum for its arguments and variables."""

    def flat_function(*inputs):
        sources = [x for x in inputs if "float" in x.dtype]
        with kerasish.GradientTape() as tape:
            tape.watch(sources)
            results = [as_tensor(y) for y in tree.flatten(function(*inputs)) if y is not None]
            total = sum((ops.sum(y * y) for y in results if "float" in y.dtype), as_tensor(0.0))
        gradients = tape.gradient(total, [*sources, *tape.watched_variables()]) if with_gradients else []
        return results + [as_tensor(gradient) for gradient in gradients if gradient is not None]

    return lambda specs: SimpleNamespace(compiled=Compiled(flat_function, specs, "a test"))


CHANGES = [lambda size: size + 6, lambda size: size * 3, lambda size: size - 1, lambda size: 1, lambda size: 0]


def check_on_other_sizes(trace, arrays, is_dynamic):
    """Make an axis dynamic if `is_dynamic(spec, axis)`, and count the `CHANGES` that the template then fits."""
    specs = [as_tensor(array).spec for array in arrays]
    if needs_python(trace(specs).compiled.traced.graph):
        pytest.skip("Such a graph is never specialized.")
    axes = [(n, axis) for n, spec in enumerate(specs) for axis in range(len(spec.shape)) if is_dynamic(spec, axis)]
    others = [
        with_sizes(specs, {(n, axis): max(change(specs[n].shape[axis]), 0) for n, axis in axes}) for change in CHANGES
    ]
    return shapes_served(trace, specs, axes, others)


def is_first_axis(spec, axis):
    return axis == 0


def is_size(leaf):
    return type(leaf) is int and 0 <= leaf < 100


OPS = [case for case in table.CASES if case.compiles]
OPS_WITH_INTEGERS = [case for case in OPS if any(map(is_size, tree.flatten((case.args, case.kwargs))))]


@pytest.mark.parametrize("case", OPS, ids=lambda case: case.name)
def test_an_op(case):
    trace = tracer(partial(call, ops, case), with_gradients=case.smooth)
    check_on_other_sizes(trace, arrays_of(case), is_first_axis)
    check_on_other_sizes(trace, arrays_of(case), is_dynamic=lambda spec, axis: True)


@pytest.mark.parametrize("case", OPS_WITH_INTEGERS, ids=lambda case: case.name)
def test_an_op_whose_integer_arguments_are_sizes(case):
    """In a Functional model, any of them can come from `ops.shape`. Here each is the length of an empty ruler."""
    arguments, ruler_tail = (case.args, case.kwargs), (0,) * 6
    rulers = [np.zeros((leaf, *ruler_tail), bool) for leaf in tree.flatten(arguments) if is_size(leaf)]

    def apply(*tensors):
        sizes = (ruler.shape[0] for ruler in tensors[: len(rulers)])
        args, kwargs = tree.map_structure(lambda leaf: next(sizes) if is_size(leaf) else leaf, arguments)
        return call(ops, case._replace(args=args, kwargs=kwargs), *tensors[len(rulers) :])

    trace = tracer(apply, with_gradients=case.smooth)
    check_on_other_sizes(
        trace, [*rulers, *arrays_of(case)], lambda spec, axis: axis == 0 and spec.shape[1:] == ruler_tail
    )


@pytest.mark.filterwarnings("ignore::kerasish.KerasishWarning")
@pytest.mark.parametrize("case", cases.CASES + recurrent_cases.CASES + preprocessing_cases.CASES, ids=str)
def test_a_layer(case):
    layer, data = case.make(kerasish), case.data()

    def apply(*tensors):
        return case.apply(kerasish, layer, tree.pack_sequence_as(data, tensors), training=True)

    def is_time_axis(spec, axis):
        return axis == 1 and (len(spec.shape) > 2 or spec.dtype != "float32")

    arrays = tree.flatten(data)
    apply(*map(as_tensor, arrays))  # This builds the layer.
    check_on_other_sizes(tracer(apply), arrays, is_first_axis)
    check_on_other_sizes(tracer(apply), arrays, is_time_axis)


def test_the_comparison_notices_code_that_tells_a_dynamic_size_from_an_int():
    trace = tracer(lambda x: x * (2 if type(x.shape[0]) is int else 3))
    with pytest.raises(AssertionError):
        check_on_other_sizes(trace, [np.ones(5, "float32")], is_first_axis)


# Models.


def words_model(*middle):
    ends = layers.Embedding(12, 8, mask_zero=True), layers.Dense(3, "softmax")
    return kerasish.Sequential([kerasish.Input((None,), dtype="int32"), ends[0], *middle, ends[1]])


def transformer(folder):
    ids = kerasish.Input((None,), dtype="int32")
    x = layers.Embedding(12, 8, mask_zero=True)(ids) + layers.Embedding(64, 8)(ops.cumsum(ops.ones_like(ids), axis=1))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, use_causal_mask=True))
    return kerasish.Model(ids, layers.Dense(3, "softmax")(layers.Dropout(0.2)(x[:, 1:][:, -1])))


def bert(folder):
    tiny.write_bert(folder / "bert")
    ids = kerasish.Input((None,), dtype="int32")
    inputs = {"input_ids": ids, "attention_mask": ops.minimum(ids, 1), "token_type_ids": ops.zeros_like(ids)}
    return kerasish.Model(ids, hub.load(folder / "bert", num_classes=3)(inputs))


MODELS = {
    "transformer": transformer,
    "bert": bert,
    "recurrent": lambda folder: words_model(layers.Bidirectional(layers.LSTM(4, return_sequences=True)), layers.GRU(4)),
    "convolutional": lambda folder: words_model(
        layers.Conv1D(4, 3, padding="causal"), layers.BatchNormalization(), layers.GlobalMaxPooling1D()
    ),
}


def batches(shapes):
    random = np.random.default_rng(0)
    return [(random.integers(1, 12, shape).astype("int32"), random.integers(0, 3, shape[0])) for shape in shapes]


@contextmanager
def counting_traces():
    with mock.patch.object(TracedStep, "__init__", autospec=True, side_effect=TracedStep.__init__) as constructor:
        yield constructor


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("name", MODELS)
def test_many_lengths_share_one_trace_and_give_the_same_bits(name, tmp_path):
    data = batches([(5, length) for length in range(9, 16)])

    def run():
        kerasish.utils.set_random_seed(0)
        model = MODELS[name](tmp_path)
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        with counting_traces() as traces:
            logs = [(model.train_on_batch(x, y), model.test_on_batch(x, y), model.predict_on_batch(x)) for x, y in data]
        return [logs, model.get_weights()], traces.call_count

    results, trace_count = run()
    with mock.patch.object(templates, "_PLAIN_SHAPES", len(data)):
        expected, plain_trace_count = run()
    assert (trace_count, plain_trace_count) == (3 * 3, 3 * len(data))
    assert_matches(results, expected, atol=0, rtol=0)


def predictions_and_traces(model, shapes):
    inputs = [np.random.default_rng(0).random(shape, "float32") for shape in shapes]
    with counting_traces() as traces:
        predictions = [model.predict_on_batch(x) for x in inputs]
    with op_by_op():
        assert_matches(predictions, [model(x).numpy() for x in inputs], atol=1e-6)
    return traces.call_count


def test_sizes_on_another_path_get_another_template():
    """Attention has a kernel of its own from eight queries on."""
    steps = kerasish.Input((None, 32))
    model = kerasish.Model(steps, layers.MultiHeadAttention(1, 32)(steps, steps))
    assert predictions_and_traces(model, [(1, length, 32) for length in (20, 21, 22, 3, 23, 4, 24, 5)]) == 4


def test_a_second_axis_that_changes_becomes_dynamic_too():
    model = kerasish.Sequential([kerasish.Input((None, 2)), layers.GRU(32)])
    shapes = [(3, 10), (3, 11), (3, 12), (4, 13), (5, 14), (6, 20), (3, 15)]
    assert predictions_and_traces(model, [(*shape, 2) for shape in shapes]) == 4


def test_templates_that_serve_only_their_own_shape_are_given_up():
    model = kerasish.Sequential([kerasish.Input((None, None, 1)), layers.Resizing(4, 4)])
    with mock.patch.object(templates, "Template", wraps=Template) as constructor:
        assert predictions_and_traces(model, [(1, side, side, 1) for side in range(5, 15)]) == 10
    assert constructor.call_count == templates._MAX_UNUSED_TEMPLATES


def test_a_template_is_dropped_when_an_attribute_that_it_read_changes():
    model = kerasish.Sequential([kerasish.Input((2,)), layers.Rescaling(2.0)])
    assert predictions_and_traces(model, [(rows, 2) for rows in range(3, 8)]) == 3
    model.layers[0].scale = 5.0
    assert predictions_and_traces(model, [(rows, 2) for rows in range(5, 12)]) == 1


def test_a_shape_that_is_too_short_gets_its_usual_error():
    model = kerasish.Sequential([kerasish.Input((None, 2)), layers.Cropping1D(3)])
    predictions_and_traces(model, [(1, length, 2) for length in range(10, 14)])
    with pytest.raises(ValueError, match="Cropping1D") as error:
        model.predict_on_batch(np.ones((1, 5, 2), "float32"))
    assert error.value.__context__ is None


@pytest.mark.parametrize("place", ["layer", "lambda", "activation", "op", "loss", "metric", "regularizer", "step"])
def test_a_users_code_sees_only_plain_ints(place):
    seen = []

    def spy(x, *others):
        seen.append(type(x.shape[0]))
        return x

    class Spy(layers.Layer):
        def call(self, x):
            return spy(x)

    class Spying(kerasish.Model):
        def train_step(self, data):
            return super().train_step((spy(data[0]), data[1]))

    inputs = kerasish.Input((2,))
    middle = {
        "layer": Spy(),
        "lambda": layers.Lambda(spy),
        "activation": layers.Dense(2, spy),
        "op": lambda x: ops.map(spy, x),
        "regularizer": layers.Dense(2, activity_regularizer=lambda x: ops.sum(spy(x))),
    }.get(place, layers.Identity())
    model = (Spying if place == "step" else kerasish.Model)(inputs, layers.Dense(2)(middle(inputs)))
    difference = lambda y_true, y_pred: spy(y_pred) - y_true
    model.compile("sgd", difference if place == "loss" else "mse", metrics=[difference] * (place == "metric"))
    seen.clear()
    with counting_traces() as traces:
        for rows in range(3, 8):
            model.train_on_batch(np.ones((rows, 2)), np.ones((rows, 2)))
    assert traces.call_count == 5 and set(seen) == {int}
