"""Two one-thread ranks against one, and from compute time and bytes a step, an estimate for 8 and 64 hosts.

python -m benchmarks.distributed [WORKLOAD]
"""

import math
import os
import shutil
import subprocess
import sys
import time

import numpy as np

import kerasish as keras
from benchmarks.workloads import WORKLOADS

ROUNDS, HOSTS = 45, (8, 64)
# Assumed, not measured: seconds for one message, and bytes a second.
NETWORKS = {"1 Gb Ethernet": (100e-6, 0.11e9), "10 Gb Ethernet": (30e-6, 1.1e9), "100 Gb InfiniBand": (2e-6, 11e9)}


def timer(workload, batch):
    """A function that runs an epoch of `fit`, and gives its seconds a step."""
    steps = max(2, workload.steps * workload.batch // batch)
    model, data = workload.compiled(keras), workload.data(batch * steps)

    def epoch():
        started = time.perf_counter()
        model.fit(*data, batch, verbose=0)
        return (time.perf_counter() - started) / steps

    return epoch


def two_ranks(name):
    """Epochs on rank 0 alone, while rank 1 sleeps, take turns with epochs on both. The first round warms up.

    The control shows what the machine allows: both train on half a batch, exchange nothing, and the slower counts.
    """
    parallel, workload, rounds = keras.distribution.DataParallel(), WORKLOADS[name], []
    keras.distribution.set_distribution(parallel)
    group, single, shared = parallel._group, timer(workload, workload.batch), timer(workload, workload.batch)
    half = timer(workload, workload.batch // 2)
    for _ in range(1 + ROUNDS):
        with keras.distribution.alone():
            one = 0 if parallel.rank else single()
        group.gather(None, "the next round")
        with keras.distribution.alone():
            own = half()
        control, sent = max(group.gather(own, "the control")), group.bytes_sent
        rounds.append([one, shared(), control, (group.bytes_sent - sent) / workload.steps])
    if not parallel.rank:
        np.savetxt(sys.stdout, rounds[1:])


def exchange_seconds(hosts, size, latency, bandwidth):
    """Two all-reduces, each of 2 log2(hosts) messages in turn. A host sends its bytes nearly twice."""
    return 2 * 2 * math.log2(hosts) * latency + 2 * (hosts - 1) / hosts * size / bandwidth


def main(name="convnet"):
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    command = [mpiexec or "mpiexec", "-n", "2", sys.executable, "-m", "benchmarks.distributed", "--ranks", name]
    printed = subprocess.check_output(command, env={**os.environ, "KERASISH_NUM_THREADS": "1"}, text=True, timeout=900)
    workload, rounds = WORKLOADS[name], np.loadtxt(printed.splitlines())
    (one, two, _, size), ratios, batch = np.median(rounds, 0), rounds[:, 0] / rounds[:, 1], workload.batch
    print(f"{name}, batch {batch}, one thread a rank: {one * 1e3:.2f} ms a step on one rank, {two * 1e3:.2f} ms on two")
    print(
        f"speed-up: {np.median(ratios):.2f}x, the median of {ROUNDS} rounds ({ratios.min():.2f} to {ratios.max():.2f})"
    )
    print(f"the control, two processes that exchange nothing: {np.median(rounds[:, 0] / rounds[:, 2]):.2f}x")
    print(f"bytes a step from each rank: {size:,.0f}")

    whole = batch * HOSTS[0]
    timers = {whole // hosts: timer(workload, whole // hosts) for hosts in HOSTS}
    compute = dict(zip(timers, np.median([[epoch() for epoch in timers.values()] for _ in range(6)][1:], 0)))
    print("compute a step, on all of this host's cores:", *[f"{n} rows {t * 1e3:.2f} ms;" for n, t in compute.items()])
    print(f"\nEstimated efficiency on {HOSTS[0]} and {HOSTS[1]} hosts like this one, with one rank on each:")
    for network, link in NETWORKS.items():
        waits = {hosts: exchange_seconds(hosts, size, *link) for hosts in HOSTS}
        growing = [compute[batch] / (compute[batch] + wait) for wait in waits.values()]
        fixed = [compute[batch] * HOSTS[0] / hosts / (compute[whole // hosts] + wait) for hosts, wait in waits.items()]
        print(
            f"{network:<18} {batch} rows a host: {growing[0]:.0%}, {growing[1]:.0%};"
            f"  {whole} rows in all: {fixed[0]:.0%}, {fixed[1]:.0%}"
        )


if __name__ == "__main__":
    two_ranks(sys.argv[2]) if sys.argv[1:2] == ["--ranks"] else main(*sys.argv[1:])
