"""Train and predict beside other frameworks: `python -m benchmarks`.

Each framework has its own process. After a round to warm up they take turns, and the table gives medians.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks import chart
from benchmarks.awkward import AWKWARD
from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import WORKLOADS

COLUMNS = {"train": "ms a step", "row": "ms, one row", "batch": "ms, one batch"}
# The machine's limit is a large product in NumPy's BLAS. It moves, so the better of before and after counts.
LIMIT = """
import time, numpy as np
a, times = np.ones((2048, 2048), "float32"), []
for _ in range(5):
    started = time.perf_counter(); a @ a; times.append(time.perf_counter() - started)
print(2 * 2048**3 / min(times) / 1e9)
"""


def limit_now():
    return float(subprocess.check_output([sys.executable, "-c", LIMIT]))


def compare(workload, pythons, rounds):
    """Each contender's measurements, round by round."""
    with tempfile.TemporaryFile("w+") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        processes = {
            name: subprocess.Popen([python, "-m", "benchmarks.contenders", name, workload], **pipes)
            for name, python in pythons.items()
        }
        found = {name: [] for name in processes}
        try:
            for _ in range(rounds + 1):
                for name, process in processes.items():
                    print(file=process.stdin, flush=True)
                    if not (line := process.stdout.readline()):
                        log.seek(0)
                        raise SystemExit(f"{name} failed on {workload}:\n{log.read()[-3000:]}")
                    found[name].append(json.loads(line))
                    time.sleep(0.25)  # Until its idle threads have stopped spinning.
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    return found


def report(workload, found, limit):
    medians = {
        name: {key: statistics.median(r[key] for r in runs[1:]) for key in runs[0]} for name, runs in found.items()
    }
    print(
        f"\n{workload:<14}"
        + "".join(f"{title:>15}" for title in [*COLUMNS.values(), "peak MB", "parameters"])
        + "   loss"
    )
    for name, runs in found.items():
        cells = [f"{medians[name][key] * 1000:.3f}" if key in runs[0] else "" for key in COLUMNS]
        cells += [f"{runs[-1]['memory']:.0f}" if "memory" in runs[0] else "", f"{runs[0]['parameters']:,}"]
        loss = f"   {runs[0]['loss']:.3f} -> {runs[-1]['loss']:.3f}" if "loss" in runs[0] else ""
        print(f"{name:<14}" + "".join(f"{cell:>15}" for cell in cells) + loss)
    ours = medians.pop("kerasish")
    best = [min((peer[key] for peer in medians.values() if key in peer), default=None) for key in COLUMNS]
    cells = [f"{seconds / ours[key]:.2f}x" if seconds else "" for key, seconds in zip(COLUMNS, best)]
    print(f"{'speed-up':<14}" + "".join(f"{cell:>15}" for cell in cells), end="")
    print(f"   at {ours['flops'] / ours['train'] / 1e9 / limit:.0%} of the limit, {limit:.0f} GFLOP/s", flush=True)
    return {key: seconds / ours[key] for key, seconds in zip(COLUMNS, best) if seconds}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS | AWKWARD, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=list(CONTENDERS)[1:], default=["torch"])
    parser.add_argument("--peers-python", default=sys.executable, help="the Python in which the peers are installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", help="an SVG file to draw the speed-ups in")
    options = parser.parse_args()
    pythons = {"kerasish": sys.executable, **dict.fromkeys(options.peers, options.peers_python)}
    speed_ups = {}
    for workload in options.workloads:
        before, found = limit_now(), compare(workload, pythons, options.rounds)
        speed_ups[workload] = report(workload, found, max(before, limit_now()))
    if training := [found["train"] for found in speed_ups.values() if "train" in found]:
        print(f"\nTraining's speed-up as a geometric mean: {statistics.geometric_mean(training):.2f}x")
    if options.chart:
        chart.draw(speed_ups, options.chart)


if __name__ == "__main__":
    main()
