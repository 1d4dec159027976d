"""A siamese network: a shared tower, a Lambda for the distance, a contrastive loss, and pairs from a PyDataset."""

import numpy as np


def main(keras):
    layers, ops = keras.layers, keras.ops
    rng = np.random.default_rng(0)
    labels = np.arange(512) % 4
    signals = np.sin(np.arange(16) * 0.6 * (1 + labels[:, None]) + rng.uniform(0, 6, (512, 1)))
    signals += rng.normal(0, 0.3, signals.shape)

    class Pairs(keras.utils.PyDataset):
        def __init__(self, batches, **kwargs):
            super().__init__(**kwargs)
            self.left = rng.integers(512, size=(batches, 32))
            self.right = (self.left + rng.choice([4, 8, 12, 5, 6, 7], size=self.left.shape)) % 512

        def __len__(self):
            return len(self.left)

        def __getitem__(self, index):
            left, right = self.left[index], self.right[index]
            return (signals[left], signals[right]), (labels[left] != labels[right]).astype("float32")[:, None]

    def distance(pair):
        x, y = pair
        return ops.sqrt(ops.maximum(ops.sum((x - y) ** 2, axis=1, keepdims=True), keras.backend.epsilon()))

    class Contrastive(keras.losses.Loss):
        def __init__(self, margin=1.0, name="contrastive"):
            super().__init__(name=name)
            self.margin = margin

        def call(self, y_true, y_pred):
            return ops.mean(ops.where(y_true > 0.5, ops.relu(self.margin - y_pred), y_pred) ** 2, axis=-1)

    class Gap(keras.metrics.Metric):
        """How much further apart unlike pairs are than like ones."""

        def __init__(self, name="gap", **kwargs):
            super().__init__(name=name, **kwargs)
            self.totals = self.add_variable(shape=(2,), initializer="zeros", name="totals")
            self.counts = self.add_weight(shape=(2,), initializer="zeros", name="counts")

        def update_state(self, y_true, y_pred, sample_weight=None):
            kinds = ops.one_hot(ops.cast(ops.squeeze(y_true, -1), "int32"), 2)
            self.totals.assign_add(ops.sum(kinds * y_pred, axis=0))
            self.counts.assign(self.counts + ops.sum(kinds, axis=0))

        def result(self):
            means = self.totals / self.counts
            return means[1] - means[0]

    tower = keras.Sequential(
        [
            layers.Reshape((-1, 1)),
            layers.Conv1D(8, 5, activation="relu"),
            layers.GlobalAveragePooling1D(),
            layers.Dense(4, kernel_constraint=keras.constraints.MaxNorm(2)),
            layers.UnitNormalization(),
        ]
    )
    left, right = layers.Input((16,)), layers.Input((16,))
    model = keras.models.Model([left, right], layers.Lambda(distance, output_shape=(1,))([tower(left), tower(right)]))
    model.compile(
        loss=Contrastive(),
        optimizer=keras.optimizers.Nadam(0.01),
        metrics=[keras.metrics.BinaryAccuracy("accuracy", threshold=0.5), Gap()],
    )
    model.fit(Pairs(16), epochs=8, shuffle=False, verbose=0)
    loss, accuracy, gap = model.evaluate(Pairs(4, workers=2), verbose=0)
    return {"loss": loss, "accuracy": accuracy, "gap": gap}
