"""What long jobs rely on: flat memory, cheap validation, a prompt Ctrl-C, and sharing cores with another job."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import kerasish as keras
from benchmarks.workloads import WORKLOADS

TRAINING = """
import sys, time, kerasish
from benchmarks.workloads import WORKLOADS
workload = WORKLOADS[sys.argv[1]]
model, data = workload.compiled(kerasish), workload.data(workload.batch * workload.steps)
model.fit(*data, workload.batch, verbose=0)
print(flush=True), input()
started, epochs = time.perf_counter(), 0
while time.perf_counter() < started + 1.5:
    epochs += len(model.fit(*data, workload.batch, verbose=0).epoch)
print((time.perf_counter() - started) / epochs)
"""


def resident_mebibytes():
    gc.collect()
    if (statm := Path("/proc/self/statm")).exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 2**10


def memory():
    """The first quarter of each run fills the bounded caches."""
    tabular = WORKLOADS["tabular"]
    model, (x, y) = tabular.compiled(keras), tabular.data(64)
    sequences = keras.Sequential(
        [keras.Input((None,), dtype="int32"), keras.layers.Embedding(99, 16), keras.layers.GRU(16)]
    )
    lengths = np.random.default_rng(0).permutation(500) + 1
    for title, count, work in [
        ("build, fit and drop 200 models", 200, lambda _: tabular.compiled(keras).fit(x, y, verbose=0)),
        ("predict 100,000 times", 100_000, lambda _: model.predict(x[:4], verbose=0)),
        ("predict on 500 lengths", 500, lambda n: sequences.predict_on_batch(np.ones((4, lengths[n]), "int32"))),
    ]:
        quarters = []
        for number in range(count):
            work(number)
            if (number + 1) % (count // 4) == 0:
                quarters.append(f"{resident_mebibytes():.1f}")
        print(f"{title}: {', '.join(quarters)} MiB after each quarter", flush=True)


def validation():
    for name in ("tabular", "convnet"):
        workload = WORKLOADS[name]
        model, (x, y) = workload.compiled(keras), workload.data(workload.batch * workload.steps)
        eighth = x[: len(x) // 8], y[: len(x) // 8]
        fit = partial(model.fit, x, y, workload.batch, verbose=0)
        fits = [partial(fit, validation_data=held) for held in (None, eighth, (x, y))]
        rounds = np.array([[timeit.timeit(each, number=1) for each in fits] for _ in range(26)][1:])
        _, with_eighth, with_all = np.median(rounds / rounds[:, :1], axis=0)
        added = f"{with_eighth - 1:.1%} for an eighth of the rows, {with_all - 1:.1%} for as many"
        print(f"validation adds to an epoch of {name}: {added}", flush=True)


def interrupts():
    for name in ("tabular", "resnet", "bilstm"):
        workload = WORKLOADS[name]
        model, data = workload.compiled(keras), workload.data(workload.batch * workload.steps * 4)
        model.train_on_batch(*[array[: workload.batch] for array in data])
        waits = []
        for delay in (0.31, 0.53, 0.77, 1.01):
            threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
            due = time.perf_counter() + delay
            try:
                model.fit(*data, workload.batch, epochs=10**6, verbose=0)
            except KeyboardInterrupt:
                waits.append(time.perf_counter() - due)
        print(f"Ctrl-C stops {name} within {max(waits):.2f} s", flush=True)


def sharing():
    def epochs(name, count):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        jobs = [subprocess.Popen([sys.executable, "-c", TRAINING, name], **pipes) for _ in range(count)]
        [job.stdout.readline() for job in jobs]
        [print(file=job.stdin, flush=True) for job in jobs]
        return max(float(job.communicate()[0]) for job in jobs)

    for name in ("tabular", "mlp", "convnet", "gru"):
        ratio = np.median([epochs(name, 2) / epochs(name, 1) for _ in range(5)])
        print(f"two trainings of {name} at once: each {ratio:.2f}x as long", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["memory", "validation", "interrupts", "sharing"]:
        globals()[part]()
