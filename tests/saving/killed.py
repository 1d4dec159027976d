"""Usage: killed.py FOLDER STEP. A training run with a backup, which sends itself SIGKILL at a step."""

import os
import signal
import sys

import numpy as np

import kerasish
from kerasish import callbacks, layers


def train(folder, save_freq, interrupt=None, epochs=6):
    """Returns all that must come out the same. Every part has state: the rate falls, and it stops early."""
    kerasish.utils.set_random_seed(0)
    x = np.random.default_rng(0).random((20, 3), "float32")
    stack = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(1)]
    model = kerasish.Sequential([kerasish.Input((3,)), *stack])
    model.compile(kerasish.optimizers.Adam(0.05), "mse", metrics=["mae"])
    stopping = callbacks.EarlyStopping("loss", min_delta=100, patience=4, restore_best_weights=True)
    ends = []
    hooks = [
        callbacks.BackupAndRestore(os.path.join(folder, "backup"), save_freq, double_checkpoint=True),
        callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
        callbacks.ReduceLROnPlateau("loss", min_delta=100, patience=2),
        stopping,
        callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs: ends.append([epoch, logs["mae"], model.get_weights()])
        ),
    ]
    if interrupt:
        hooks.append(callbacks.LambdaCallback(on_train_batch_end=lambda *_: interrupt(int(model.optimizer.iterations))))
    history = model.fit(x, x.sum(1, keepdims=True), batch_size=4, epochs=epochs, callbacks=hooks, verbose=0)
    state = [*model.get_weights(), *[variable.numpy() for variable in model.optimizer.variables]]
    return history.epoch, kerasish.tree.flatten([state, ends[-1:], stopping.best, stopping.stopped_epoch])


if __name__ == "__main__":
    train(sys.argv[1], 3, lambda step: step == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL))
