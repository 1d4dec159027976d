"""A table with few positives: columns by name, adapted preprocessing, class weights, AUC and early stopping."""

import numpy as np
import pandas as pd


def main(keras):
    layers, metrics = keras.layers, keras.metrics
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"amount": rng.normal(500, 100, 768), "age": rng.integers(18, 80, 768), "shop": rng.integers(4, size=768)}
    )
    risk = (table.amount - 500) / 100 - (table.age - 50) / 20 + 1.5 * (table.shop == 2) + rng.normal(0, 0.5, 768)
    table["fraud"] = (risk > risk.quantile(0.9)).astype(int)
    train, held_out = table[:512], table[512:]
    negatives, positives = np.bincount(train.fraud)

    inputs = {name: keras.Input((1,), name=name) for name in ("amount", "age")}
    inputs["shop"] = keras.Input((1,), name="shop", dtype="int32")
    scale = layers.Normalization()
    scale.adapt(train[["amount", "age"]].to_numpy())
    numbers = scale(keras.ops.concatenate([inputs["amount"], inputs["age"]], axis=-1))
    shops = layers.CategoryEncoding(num_tokens=4, output_mode="multi_hot")(inputs["shop"])
    hidden = layers.Dense(16, activation="relu")(layers.Concatenate()([numbers, shops]))
    prior = keras.initializers.Constant(float(np.log(positives / negatives)))
    model = keras.Model(inputs, layers.Dense(1, activation="sigmoid", bias_initializer=prior)(hidden))
    model.compile(
        optimizer=keras.optimizers.Adam(2e-2),
        loss=keras.losses.BinaryCrossentropy(),
        metrics=[metrics.FalseNegatives(name="fn"), metrics.Recall(), "auc", metrics.AUC(name="prc", curve="PR")],
        weighted_metrics=["accuracy"],
    )

    def columns(frame):
        return {name: frame[name] for name in inputs}

    stop = keras.callbacks.EarlyStopping("val_auc", min_delta=0.005, patience=4, mode="max", restore_best_weights=True)
    history = model.fit(
        columns(train),
        train["fraud"],
        batch_size=64,
        epochs=50,
        shuffle=False,
        class_weight={0: len(train) / 2 / negatives, 1: len(train) / 2 / positives},
        validation_data=(columns(held_out), held_out["fraud"]),
        callbacks=[stop, keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2)],
        verbose=0,
    )
    results = model.evaluate(columns(held_out), held_out["fraud"], batch_size=64, verbose=0, return_dict=True)
    last = {f"last_{name}": values[-1] for name, values in history.history.items()}
    return {**results, **last, "epochs": len(history.epoch), "best_epoch": stop.best_epoch}
