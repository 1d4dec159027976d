"""Starts real ranks on this machine, with the `mpiexec` that the `mpich` wheel installs."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]))

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")) and not os.environ.get("KERASISH_REQUIRE_ORACLE"),
    reason="needs mpi4py and mpiexec",
)


def launch(ranks, script, *arguments, folder, seconds=240):
    """The finished job. One that hangs is ended, and fails its test."""
    command = [MPIEXEC, "-n", str(ranks), sys.executable, str(ROOT / script), *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "KERASISH_NUM_THREADS"}
    environment |= {"PYTHONPATH": str(ROOT), "UCX_TLS": "self,sm"}  # Shared memory, and no network.
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as job:
        try:
            out, errors = job.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            job.send_signal(signal.SIGTERM)  # The launcher passes it on to its ranks.
            pytest.fail(f"The job hung:\n{''.join(job.communicate(timeout=30))}")
    return subprocess.CompletedProcess(command, job.returncode, out, errors)
