"""Users' own layers, written as Keras's guides teach, behave the same on both frameworks.

Each script takes the framework and returns what it observed.
"""

import json

import numpy as np
import pytest

import kerasish

X = np.arange(24, dtype="float32").reshape(2, 3, 4) / 10
IDS = np.array([[1, 2, 0], [3, 0, 0]])


def names(variables):
    return [variable.path for variable in variables]


def weights_in_nested_containers(k):
    class Block(k.layers.Layer):
        def __init__(self):
            super().__init__(name="block")
            self.stack = [k.layers.Dense(2, name="first"), k.layers.BatchNormalization(name="norm")]
            self.count = self.add_weight(shape=(), initializer="zeros", trainable=False, name="count")
            self.heads = {"z": k.layers.Dense(1, name="z"), "a": k.layers.Dense(1, name="a")}
            self.stack.append(k.layers.Dense(2, name="late"))

        def build(self, input_shape):
            self.gain = self.add_weight(shape=input_shape[-1:], initializer="ones", name="gain")

        def call(self, x):
            x = x * self.gain
            for layer in self.stack:
                x = layer(x)
            return {name: head(x) for name, head in self.heads.items()}

    block = Block()
    block(X)
    seen = [names(block.weights), names(block.trainable_weights), names(block.non_trainable_weights)]
    block.stack[0].trainable = False
    seen += [names(block.trainable_weights), names(block.non_trainable_weights), block.count_params()]
    for flag in (False, True):
        block.trainable = flag
        seen += [names(block.trainable_weights), names(block.non_trainable_weights)]
    return seen


def shapes_that_build_receives(k):
    seen = []

    class Two(k.layers.Layer):
        def build(self, left_shape, right_shape):
            seen.append([left_shape, right_shape])

        def call(self, left, right):
            return left

    class One(k.layers.Layer):
        def build(self, shape):
            seen.append(shape)

        def call(self, x, other=None):
            return k.tree.flatten(x)[0]

    made = [Two(), Two(), One(), One(), One(), One()]
    made[0](X, X[0])
    made[1](right=k.Input((5,)), left=k.Input((None, 2)))
    made[2]([X, X[0]])
    made[3]({"a": X, "b": X[0]})
    made[4](X, other=X[0])
    made[5].build((None, 3))
    return seen, [layer.built for layer in made], [made[number].get_build_config() for number in (0, 1, 2, 5)]


def training_travels_inwards(k):
    seen = []

    class Inner(k.layers.Layer):
        def call(self, x, training=None):
            seen.append(training)
            return x

    class Outer(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.inner = Inner()

        def call(self, x):
            return self.inner(self.inner(x), training=False)

    outer = Outer()
    outer(X)
    seen.clear()
    for kwargs in ({}, {"training": True}, {"training": False}):
        outer(X, **kwargs)
    return seen


def masks_reach_their_arguments(k):
    seen = []

    class Single(k.layers.Layer):
        def call(self, x, mask=None):
            seen.append(mask)
            return k.tree.flatten(x)[0] * 2

    class Named(k.layers.Layer):
        def call(self, a, b, a_mask=None, b_mask=None):
            seen.append([a_mask, b_mask])
            return a + b

    class Shorten(k.layers.Layer):
        def call(self, x):
            return x[:, 1:]

        def compute_mask(self, inputs, mask=None):
            return mask[:, 1:]

    class Block(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = k.layers.Dense(4)

        def call(self, x):
            return self.dense(x)

    x, block = k.layers.Embedding(4, 4, mask_zero=True)(IDS), Block()
    block.build(x.shape)
    Single()(x)
    Single()([x, k.ops.ones_like(x)])
    Single()(x, mask=k.ops.convert_to_tensor(IDS > 1))
    Named()(k.ops.ones_like(x), x)
    Single()(Shorten()(x))
    Single()(block(x))
    return seen


def losses_are_those_of_the_last_call(k):
    class Penalized(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = k.layers.Dense(
                2, kernel_initializer="ones", kernel_regularizer="l1", activity_regularizer="l2"
            )

        def call(self, x):
            self.add_loss(k.ops.sum(x))
            return self.dense(x) + self.dense(x * 2)

    layer, seen = Penalized(), []
    for trainable, x in ((True, X), (True, X[:1]), (False, X)):
        layer.trainable = trainable
        layer(x)
        seen.append([f"{float(loss):.4g}" for loss in layer.losses])
    return seen


def configs_with_and_without_get_config(k):
    class Captured(k.layers.Layer):
        def __init__(self, units, rate=0.5, **kwargs):
            super().__init__(**kwargs)

    class Described(k.layers.Dense):
        def __init__(self, units, gain=1.0, **kwargs):
            super().__init__(units, **kwargs)
            self.gain = gain

        def get_config(self):
            return {**super().get_config(), "gain": self.gain}

    made = Captured(3, name="one"), Described(2, gain=3.0, name="two", trainable=False)
    return [type(layer).from_config(layer.get_config()).get_config() for layer in made]


def automatic_names(k):
    class MyMLPBlock2D(k.layers.Layer):
        pass

    k.utils.clear_session()
    made = [k.layers.LeakyReLU(), k.layers.PReLU(), k.layers.Conv2DTranspose(1, 1), k.layers.RMSNormalization()]
    made += [k.layers.MaxPool2D(), k.layers.MaxPooling2D(), k.layers.GroupQueryAttention(1, 1, 1), MyMLPBlock2D()]
    return [layer.name for layer in made]


def shapes_without_a_call(k):
    return [
        k.layers.Conv2D(3, 3, strides=2).compute_output_shape((None, 9, None, 2)),
        k.layers.Concatenate().compute_output_shape([(None, 2), (None, 3)]),
        k.layers.Embedding(4, 5).compute_output_shape((None, 7)),
        k.layers.MultiHeadAttention(2, 2).compute_output_shape((None, 3, 4), (None, 5, 6)),
    ]


def inputs_of_other_dtypes(k):
    made = [k.layers.Dense(2), k.layers.Conv1D(2, 2), k.layers.Flatten(), k.layers.LayerNormalization()]
    return [
        [k.utils.standardize_dtype(layer(x).dtype) for layer in made[skipped:]]
        for x, skipped in ((X.astype("float64"), 0), (X.astype("float16"), 0), (X.astype("int32"), 2))
    ]


def a_subclass_of_a_convolution(k):
    class Centered(k.layers.Conv1D):
        def call(self, inputs):
            return self.convolution_op(inputs, self.kernel - 0.5) + self.bias

    return k.ops.round(Centered(1, 2, padding="same", kernel_initializer="ones")(X) * 100)


SCRIPTS = [
    *(weights_in_nested_containers, shapes_that_build_receives, training_travels_inwards, masks_reach_their_arguments),
    *(losses_are_those_of_the_last_call, configs_with_and_without_get_config, automatic_names, shapes_without_a_call),
    *(inputs_of_other_dtypes, a_subclass_of_a_convolution),
]


@pytest.mark.filterwarnings("ignore::UserWarning:keras")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_observes_the_same(keras, script):
    ours, theirs = (json.dumps(script(k), default=lambda x: np.asarray(x).tolist()) for k in (kerasish, keras))
    assert json.loads(ours) == json.loads(theirs)
