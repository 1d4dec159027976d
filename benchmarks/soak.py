"""Threads predict on changing shapes while another model trains and the process forks: `... soak [SECONDS]`.

It fails unless every result has the bits of a serial run, memory stays flat, and the idle process uses no CPU.
"""

import hashlib
import itertools
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import kerasish as keras
from benchmarks.endurance import resident_mebibytes
from benchmarks.workloads import WORKLOADS

SERVERS = 4
SHAPES = list(itertools.product([1, 3, 16], range(5, 55)))  # More than a model keeps plans for.
IDS = np.random.default_rng(0).integers(0, 500, (16, 55)).astype("int32")
TRAINED = WORKLOADS["mlp"]
DATA = TRAINED.data(1000)


def served_model():
    L = keras.layers
    stack = [L.Embedding(500, 32), L.Conv1D(32, 3, activation="relu"), L.GRU(48), L.Dense(5, "softmax")]
    return keras.Sequential([keras.Input((None,), dtype="int32"), *stack])


def trained_digest():
    """A new model's weights after a few epochs. Only this draws random numbers, so the seed is its own."""
    keras.utils.set_random_seed(1)
    model = TRAINED.compiled(keras)
    model.fit(*DATA, TRAINED.batch, epochs=5, verbose=0, validation_split=0.1)
    return hashlib.sha256(b"".join(w.tobytes() for w in model.get_weights())).digest()


def main(seconds=600):
    model = served_model()
    predict = lambda shape: model.predict_on_batch(IDS[: shape[0], : shape[1]]).tobytes()
    expected, digest = {shape: predict(shape) for shape in SHAPES}, trained_digest()

    def serve():
        shape = random.choice(random.choice([SHAPES, *[SHAPES[::17]] * 9]))
        return predict(shape) == expected[shape]

    def fork():
        time.sleep(1)
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            signal.alarm(120)  # A child that hangs counts as wrong.
            os._exit(not all(serve() for _ in range(20)))
        finally:
            os._exit(1)

    def repeat(job):
        runs = wrong = 0
        while time.monotonic() < end:
            runs, wrong = runs + 1, wrong + (not job())
        return np.array([runs, wrong])

    jobs = {"predictions": [serve] * SERVERS, "trainings": [lambda: trained_digest() == digest], "forks": [fork]}
    end, memory = time.monotonic() + seconds, []
    with ThreadPoolExecutor(SERVERS + 2) as pool:
        futures = {title: [pool.submit(repeat, job) for job in each] for title, each in jobs.items()}
        for part in reversed(range(5)):
            samples = []
            while not samples or time.monotonic() < end - seconds * part / 5:
                time.sleep(seconds / 200)
                samples.append(resident_mebibytes())
            memory.append(float(np.median(samples)))
    counts = {title: sum(future.result() for future in each) for title, each in futures.items()}
    time.sleep(3)  # On a busy machine, the team takes a while to finish spinning.
    before = time.process_time()
    time.sleep(5)
    idle = time.process_time() - before

    print(", ".join(f"{runs:,} {title} ({wrong} wrong)" for title, (runs, wrong) in counts.items()))
    print(f"resident memory in each fifth: {', '.join(f'{each:.1f}' for each in memory)} MiB")
    print(f"CPU in 5 idle seconds: {idle * 1e3:.1f} ms")
    faults = {
        "results differ from the serial run": any(wrong or not runs for runs, wrong in counts.values()),
        "memory grows": memory[-1] > 1.05 * memory[1],  # The first fifth fills the caches.
        "the idle process uses CPU": idle > 0.01,
    }
    return ", ".join(fault for fault, found in faults.items() if found) or None


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
