"""A bidirectional tagger of padded sentences, whose mask passes through a layer of its own to the loss and metric."""

import numpy as np


def main(keras):
    layers, ops = keras.layers, keras.ops
    rng = np.random.default_rng(0)
    sentences = [rng.integers(1, 9, size=rng.integers(2, 8)).tolist() for _ in range(320)]
    # A tag needs both neighbours: it counts the odd ones.
    tags = [[a % 2 + b % 2 for a, b in zip([0, *words], [*words[1:], 0])] for words in sentences]
    x = keras.utils.pad_sequences(sentences, maxlen=8, padding="post")
    y = keras.utils.to_categorical(keras.utils.pad_sequences(tags, maxlen=8, padding="post"), num_classes=3)

    class AddContext(layers.Layer):
        """Adds a share of the sentence's mean to each word."""

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.supports_masking = True

        def build(self, input_shape):
            self.share = self.add_weight(shape=(input_shape[-1],), initializer=keras.initializers.Constant(0.1))

        def call(self, inputs, mask=None):
            real = ops.cast(mask, inputs.dtype)[..., None]
            return inputs + self.share * ops.sum(inputs * real, 1, keepdims=True) / ops.sum(real, 1, keepdims=True)

    both_ways = layers.Bidirectional(layers.LSTM(8, return_sequences=True))
    if keras.__name__ == "keras":
        both_ways.supports_masking = True  # Keras 3.16 drops the mask here, and so would train on the padding.
    model = keras.Sequential(
        [
            keras.Input(shape=(None,), dtype="int32"),
            layers.Embedding(input_dim=9, output_dim=8, mask_zero=True),
            both_ways,
            AddContext(),
            layers.TimeDistributed(layers.Dense(3, activation="softmax")),
        ]
    )
    model.compile(keras.optimizers.Adam(0.03, clipnorm=1.0), "categorical_crossentropy", metrics=["accuracy"])
    slower = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9 if epoch > 2 else rate)
    history = model.fit(x, y, epochs=8, validation_split=0.2, shuffle=False, callbacks=[slower], verbose=0)
    guessed = model.predict(x[256:], verbose=0).argmax(-1)
    results = {name: values[-1] for name, values in history.history.items()}
    return {**results, "right_words": (guessed == y[256:].argmax(-1))[x[256:] > 0].mean()}
