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
    each_word = layers.TimeDistributed(layers.Dense(3, activation="softmax"))
    if keras.__name__ == "keras":  # Keras 3.16 drops the mask at these two, and so would train on the padding.
        both_ways.supports_masking = each_word.supports_masking = True
    model = keras.Sequential(
        [
            keras.Input(shape=(None,), dtype="int32"),
            layers.Embedding(input_dim=9, output_dim=8, mask_zero=True),
            both_ways,
            AddContext(),
            each_word,
        ]
    )
    model.compile(keras.optimizers.Adam(0.03, clipnorm=1.0), "categorical_crossentropy", metrics=["accuracy"])
    slower = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9 if epoch > 2 else rate)
    history = model.fit(x, y, epochs=14, validation_split=0.2, shuffle=False, callbacks=[slower], verbose=0)
    guessed = model.predict(x[256:], verbose=0).argmax(-1)
    # Not the training accuracy: Keras on JAX counts the padding in that one.
    results = {name: history.history[name][-1] for name in ("loss", "val_loss", "val_accuracy", "learning_rate")}
    return {**results, "right_words": (guessed == y[256:].argmax(-1))[x[256:] > 0].mean()}
