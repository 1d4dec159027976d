"""Two one-thread ranks against one, and from compute time and bytes a step, an estimate for 8 and 64 hosts.

python -m benchmarks.distributed [WORKLOAD]
"""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time

import kerasish as keras
from benchmarks.workloads import WORKLOADS

ROUNDS, HOSTS = 5, (8, 64)
# Assumed, not measured: seconds for one message, and bytes a second.
NETWORKS = {"1 Gb Ethernet": (100e-6, 0.11e9), "10 Gb Ethernet": (30e-6, 1.1e9), "100 Gb InfiniBand": (2e-6, 11e9)}


def rank_main(name, *batches):
    """For each batch size, print the seconds and the bytes of a step of `fit`."""
    parallel, workload, found = keras.distribution.DataParallel(), WORKLOADS[name], []
    keras.distribution.set_distribution(parallel)
    for batch in map(int, batches):
        steps = max(4, 5 * workload.steps * workload.batch // max(batch, workload.batch))
        group, model, data = parallel._group, workload.compiled(keras), workload.data(batch * steps)
        model.fit(*workload.data(2 * batch), batch, verbose=0)
        sent, started = group.bytes_sent, time.perf_counter()
        model.fit(*data, batch, verbose=0)
        found.append([(time.perf_counter() - started) / steps, (group.bytes_sent - sent) / steps])
    if not parallel.rank:
        print(json.dumps(found))


def measure(ranks, threads, name, *batches):
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    command = [mpiexec, "-n", ranks, sys.executable, "-m", "benchmarks.distributed", "--rank", name, *batches]
    environment = {**os.environ, "KERASISH_NUM_THREADS": threads}
    return json.loads(subprocess.check_output(list(map(str, command)), env=environment, timeout=600))


def exchange_seconds(hosts, size, latency, bandwidth):
    """A step has two all-reduces. Each takes 2 log2(hosts) messages in turn, and a host sends its bytes nearly twice."""
    return 2 * 2 * math.log2(hosts) * latency + 2 * (hosts - 1) / hosts * size / bandwidth


def main(name="convnet"):
    batch = WORKLOADS[name].batch
    rounds = [[measure(ranks, "1", name, batch)[0] for ranks in (1, 2)] for _ in range(ROUNDS)]
    one, two = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
    ratios, size = sorted(a[0] / b[0] for a, b in rounds), rounds[0][1][1]
    print(f"{name}, batch {batch}, one thread a rank: {one * 1e3:.2f} ms a step on one rank, {two * 1e3:.2f} ms on two")
    print(f"speed-up: {statistics.median(ratios):.2f}x (from {ratios[0]:.2f} to {ratios[-1]:.2f} in {ROUNDS} rounds)")
    print(f"bytes a step from each rank: {size:,.0f}")

    whole = batch * HOSTS[0]
    sizes = [whole, *[whole // hosts for hosts in HOSTS]]
    compute = {rows: seconds for rows, (seconds, _) in zip(sizes, measure(1, "", name, *sizes))}
    print("compute a step, on all of this host's cores:", *[f"{n} rows {t * 1e3:.2f} ms;" for n, t in compute.items()])
    print(f"\nEstimated efficiency on {HOSTS[0]} and {HOSTS[1]} hosts like this one, with one rank on each:")
    for network, link in NETWORKS.items():
        waits = {hosts: exchange_seconds(hosts, size, *link) for hosts in HOSTS}
        growing = [compute[batch] / (compute[batch] + wait) for wait in waits.values()]
        fixed = [compute[whole] / hosts / (compute[whole // hosts] + wait) for hosts, wait in waits.items()]
        print(
            f"{network:<18} {batch} rows a host: {growing[0]:.0%}, {growing[1]:.0%};"
            f"  {whole} rows in all: {fixed[0]:.0%}, {fixed[1]:.0%}"
        )


if __name__ == "__main__":
    rank_main(*sys.argv[2:]) if sys.argv[1:2] == ["--rank"] else main(*sys.argv[1:])
