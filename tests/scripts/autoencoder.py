"""A denoising convolutional autoencoder: nested models, a sparsity penalty, a schedule, and a callback of its own."""

import numpy as np


def bars(rng, count):
    images = np.zeros((count, 8, 8, 1))
    images[np.arange(count), rng.integers(8, size=count)] = 1
    images[np.arange(count), :, rng.integers(8, size=count)] = 1
    return images, np.clip(images + rng.normal(0, 0.25, images.shape), 0, 1)


def main(keras):
    layers, ops = keras.layers, keras.ops
    rng = np.random.default_rng(0)
    (clean, noisy), (clean_test, noisy_test) = bars(rng, 256), bars(rng, 32)

    encoder = keras.Sequential(name="encoder")
    encoder.add(keras.Input(shape=(None, None, 1)))
    encoder.add(layers.Conv2D(8, (3, 3), activation="relu", padding="same"))
    encoder.add(layers.MaxPooling2D((2, 2), padding="same"))
    encoder.add(
        layers.Conv2D(8, 3, activation="tanh", padding="same", activity_regularizer=keras.regularizers.l1(1e-5))
    )
    decoder = keras.Sequential(
        [
            layers.Conv2DTranspose(8, 3, strides=2, padding="same"),
            layers.LeakyReLU(negative_slope=0.2),
            layers.Conv2D(1, 3, activation="sigmoid", padding="same"),
        ],
        name="decoder",
    )
    image = keras.Input(shape=(8, 8, 1))
    autoencoder = keras.Model(image, decoder(encoder(image)))

    def psnr(y_true, y_pred):
        return -10.0 * ops.log10(ops.mean(ops.square(y_true - y_pred), axis=[1, 2, 3]))

    class KeepBest(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            self.best = np.inf

        def on_epoch_end(self, epoch, logs=None):
            if np.less(logs["val_loss"], self.best):
                self.best, self.weights = logs["val_loss"], self.model.get_weights()

        def on_train_end(self, logs=None):
            self.model.set_weights(self.weights)

    schedule = keras.optimizers.schedules.CosineDecay(0.02, decay_steps=80, alpha=0.1)
    autoencoder.compile(optimizer=keras.optimizers.Adam(schedule), loss="binary_crossentropy", metrics=[psnr])
    autoencoder.summary(expand_nested=True)
    autoencoder.fit(
        x=noisy, y=clean, epochs=10, shuffle=False, validation_data=(noisy_test, clean_test), callbacks=[KeepBest()]
    )
    results = autoencoder.evaluate(noisy_test, clean_test, return_dict=True)
    restored = decoder.predict(encoder.predict(noisy_test))
    return {**results, "right_pixels": np.mean((restored > 0.5) == clean_test)}
