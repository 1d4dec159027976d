"""An encoder and a decoder learn to reverse digits; then their layers are rewired to decode one step at a time."""

import numpy as np

TOKENS, LENGTH, UNITS = 5, 3, 24


def main(keras):
    layers = keras.layers
    source = np.random.default_rng(0).integers(1, TOKENS, size=(256, LENGTH))
    target = source[:, ::-1]
    prompts = np.pad(target[:, :-1], [(0, 0), (1, 0)])
    one_hot = np.eye(TOKENS, dtype=bool)

    encoder_inputs = keras.Input(shape=(None, TOKENS))
    _, state_h, state_c = layers.LSTM(UNITS, return_state=True)(encoder_inputs)
    decoder_inputs = keras.Input(shape=(None,))
    embedded = layers.Embedding(TOKENS, 4, name="embedding")(decoder_inputs)
    decoder_lstm = layers.LSTM(UNITS, return_sequences=True, return_state=True, name="decoder")
    decoded, _, _ = decoder_lstm(embedded, initial_state=[state_h, state_c])
    model = keras.Model([encoder_inputs, decoder_inputs], layers.Dense(TOKENS, activation="softmax")(decoded))
    model.compile(keras.optimizers.AdamW(0.02), loss="sparse_categorical_crossentropy", metrics=["accuracy"])

    def batches():
        while True:
            for rows in np.split(np.arange(256), 8):
                yield (one_hot[source[rows]], prompts[rows]), target[rows]

    history = model.fit(batches(), steps_per_epoch=8, epochs=10, shuffle=False, verbose=0)

    _, *states = model.get_layer("lstm").output
    encoder = keras.Model(model.input[0], states)
    state_inputs = [keras.Input(shape=(UNITS,)), keras.Input(shape=(UNITS,))]
    decoded, *states = model.get_layer("decoder")(model.get_layer("embedding").output, initial_state=state_inputs)
    decoder = keras.Model([model.input[1]] + state_inputs, [model.layers[-1](decoded)] + states)

    states = encoder.predict(one_hot[source[:32]], verbose=0)
    written = [np.zeros((32, 1))]
    for _ in range(LENGTH):
        probabilities, *states = decoder.predict([written[-1]] + states, verbose=0)
        written.append(np.argmax(probabilities, axis=-1).astype(float))
    return {"loss": history.history["loss"][-1], "reversed": np.mean(np.hstack(written[1:]) == target[:32])}
