"""Seconds from the start of a process to its first training step, with an empty kernel cache and a warm one."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.workloads import WORKLOADS

SCRIPT = """
import sys, kerasish
from benchmarks.workloads import WORKLOADS
workload = WORKLOADS[sys.argv[1]]
workload.compiled(kerasish).fit(*workload.data(workload.batch), workload.batch, verbose=0)
"""


def seconds(name, cache):
    started, environment = time.perf_counter(), {**os.environ, "KERASISH_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", SCRIPT, name], env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as cache:
            print(f"{name:<12} cold {seconds(name, cache):5.1f} s   warm {seconds(name, cache):4.2f} s", flush=True)
