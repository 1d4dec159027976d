"""A small ResNet learns one task, is frozen under a new head for another, and is then fine-tuned."""

import numpy as np


def stripes(rng, angles, count):
    labels = rng.integers(len(angles), size=count)
    angle = np.radians(angles)[labels, None, None]
    rows, columns = np.mgrid[:8, :8]
    wave = np.sin(1.5 * (rows * np.cos(angle) + columns * np.sin(angle)) + rng.uniform(0, 6, angle.shape))
    return np.clip(128 + 60 * wave[..., None] + rng.normal(0, 40, (count, 8, 8, 3)), 0, 255).astype("uint8"), labels


def main(keras):
    layers = keras.layers
    rng = np.random.default_rng(0)

    def convolve(x, filters, size, strides=1):
        decay = keras.regularizers.l2(1e-4)
        x = layers.Conv2D(filters, size, strides, "same", use_bias=False, kernel_regularizer=decay)(x)
        return layers.BatchNormalization(momentum=0.7)(x)

    inputs = keras.Input((8, 8, 3))
    x = layers.Activation("relu")(convolve(layers.Rescaling(1 / 127.5, offset=-1)(inputs), 8, 3))
    residual = convolve(layers.ReLU()(convolve(x, 8, 3, strides=2)), 8, 3)
    x = keras.activations.relu(layers.add([residual, layers.AveragePooling2D(2)(x)]))
    x = layers.GlobalAveragePooling2D(name="pooled")(x)
    source = keras.Model(inputs, layers.Dense(3)(x))
    source.compile(
        keras.optimizers.SGD(0.05, momentum=0.9, nesterov=True),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["acc"],
    )
    history = source.fit(*stripes(rng, [0, 60, 120], 256), epochs=5, shuffle=False, verbose=2)

    base = keras.Model(source.input, source.get_layer("pooled").output)
    base.trainable = False
    inputs = keras.Input(shape=source.input_shape[1:])
    model = keras.Model(inputs, layers.Dense(1, activation="sigmoid")(base(inputs, training=False)))
    images, labels = stripes(rng, [20, 100], 256)

    def moved(before):
        return sum(not np.array_equal(old, new) for old, new in zip(before, base.get_weights()))

    before = base.get_weights()
    model.compile(keras.optimizers.RMSprop(0.03), "binary_crossentropy", metrics=["accuracy"])
    frozen = model.fit(images, labels, epochs=2, shuffle=False, verbose=0)
    moved_while_frozen = moved(before)

    base.trainable = True
    for layer in base.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.trainable = False
    model.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy", metrics=["accuracy"])
    tuned = model.fit(images, labels, initial_epoch=frozen.epoch[-1] + 1, epochs=6, shuffle=False, verbose=0)
    return {
        "source_accuracy": history.history["acc"][-1],
        "moved_while_frozen": moved_while_frozen,
        "moved_while_tuned": moved(before),
        "loss": tuned.history["loss"][-1],
        "accuracy": tuned.history["accuracy"][-1],
    }
