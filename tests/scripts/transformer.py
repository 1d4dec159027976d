"""A transformer classifies raw sentences in which "not" turns the meaning round; its layers are saved and loaded."""

import tempfile

import numpy as np


def reviews(rng, count):
    texts, labels = [], []
    for _ in range(count):
        good, negated = rng.integers(2, size=2)
        verdict = rng.choice([["dull", "Awful"], ["great", "FINE"]][good])
        filler = " ".join(rng.choice(["the", "film,", "plot", "was", "really"], size=rng.integers(1, 5)))
        texts.append(f"{filler} {'not ' * negated}{verdict}!")
        labels.append(good ^ negated)
    return texts, np.array(labels)


def main(keras):
    layers, ops = keras.layers, keras.ops

    class Positions(layers.Layer):
        def __init__(self, length, words, width, **kwargs):
            super().__init__(**kwargs)
            self.tokens = layers.Embedding(words, width)
            self.positions = layers.Embedding(length, width)

        def call(self, ids):
            return self.tokens(ids) + self.positions(ops.arange(0, ops.shape(ids)[-1], 1))

        def compute_mask(self, ids, mask=None):
            return ops.not_equal(ids, 0)

    class Block(layers.Layer):
        def __init__(self, width, heads, **kwargs):
            super().__init__(**kwargs)
            self.width, self.heads = width, heads
            self.attention = layers.MultiHeadAttention(num_heads=heads, key_dim=width // heads)
            self.dense = keras.Sequential([layers.Dense(2 * width, activation="gelu"), layers.Dense(width)])
            self.norms = [layers.LayerNormalization(epsilon=1e-6) for _ in range(2)]
            self.dropout = layers.Dropout(0.1)
            self.supports_masking = True

        def call(self, x, mask=None, training=False):
            padding = None if mask is None else ops.cast(mask[:, None, :], "int32")
            attended = self.attention(x, x, attention_mask=padding)
            x = self.norms[0](x + self.dropout(attended, training=training))
            return self.norms[1](x + self.dense(x))

        def get_config(self):
            return {**super().get_config(), "width": self.width, "heads": self.heads}

    rng = np.random.default_rng(0)
    (texts, labels), (test_texts, test_labels) = reviews(rng, 256), reviews(rng, 64)
    vectorize = layers.TextVectorization(max_tokens=20, output_sequence_length=6)
    vectorize.adapt(texts)

    ids = keras.Input(shape=(None,), dtype="int64")
    x = Block(16, heads=2)(Positions(6, vectorize.vocabulary_size(), 16)(ids))
    model = keras.Model(ids, layers.Dense(1, activation="sigmoid")(layers.GlobalAveragePooling1D()(x)))
    model.compile(keras.optimizers.Adam(0.005), "binary_crossentropy", metrics=["accuracy"])
    model.fit(vectorize(texts), labels, batch_size=16, epochs=20, verbose=0)

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        loaded = keras.models.load_model(f"{folder}/model.keras", {"Positions": Positions, "Block": Block})
    text = keras.Input(shape=(1,), dtype="string")
    whole = keras.Model(text, loaded(vectorize(text)))
    whole.compile(loss="binary_crossentropy", metrics=["accuracy"])
    raw = ops.convert_to_tensor([[text] for text in test_texts], dtype="string")
    results = whole.evaluate(raw, test_labels, return_dict=True, verbose=0)
    return {**results, "words": len(vectorize.get_vocabulary())}
