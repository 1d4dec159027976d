"""A subclassed recommender with dicts of inputs, outputs and losses, and a penalty through `add_loss`."""

import numpy as np

USERS, ITEMS = 20, 15


def main(keras):
    layers, ops = keras.layers, keras.ops
    rng = np.random.default_rng(0)
    users, items = rng.integers(USERS, size=640), rng.integers(ITEMS, size=640)
    affinity = (rng.normal(size=(USERS, 2)) @ rng.normal(size=(2, ITEMS)))[users, items]
    x = {"user": users, "item": items}
    y = {"rating": 3 + affinity + rng.normal(0, 0.1, 640), "liked": (affinity > 0).astype(int)}

    class Recommender(keras.Model):
        def __init__(self, width, **kwargs):
            super().__init__(**kwargs)
            self.factors = {
                name: layers.Embedding(
                    size, width, embeddings_initializer="he_normal", embeddings_regularizer=keras.regularizers.L2(1e-5)
                )
                for name, size in (("user", USERS), ("item", ITEMS))
            }
            self.item_bias = self.add_weight(shape=(ITEMS,), initializer="zeros", name="item_bias")
            self.mean = keras.Variable(3.0, name="mean")
            self.liked = layers.Dense(1, activation="sigmoid")

        def call(self, inputs):
            user, item = (self.factors[name](inputs[name]) for name in ("user", "item"))
            bias = ops.take(self.item_bias, inputs["item"])
            self.add_loss(0.01 * ops.mean(bias**2))
            score = ops.expand_dims(ops.einsum("bd,bd->b", user, item) + bias, -1)
            return {"rating": self.mean + score, "liked": self.liked(score)}

    model = Recommender(4)
    model({name: ids[:2] for name, ids in x.items()})
    model.compile(
        optimizer=keras.optimizers.Adagrad(learning_rate=0.5),
        loss={"rating": keras.losses.Huber(), "liked": "binary_crossentropy"},
        loss_weights={"rating": 1.0, "liked": 0.5},
        metrics={"rating": [keras.metrics.RootMeanSquaredError(name="rmse"), "mae"], "liked": ["accuracy"]},
    )
    history = model.fit(x, y, epochs=15, validation_split=0.1, shuffle=False, verbose=0)

    scores = ops.matmul(model.factors["user"].embeddings, ops.transpose(model.factors["item"].embeddings))
    best, _ = ops.top_k(scores + model.item_bias, k=3)
    results = {name: values[-1] for name, values in history.history.items()}
    return {**results, "best_scores": ops.convert_to_numpy(best).mean()}
