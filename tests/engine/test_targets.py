"""The kernel tests again, for other processors. LLVM splits vectors that are wider than this one's."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

TARGETS = {
    "sse2": {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"},
    "avx": {"KERASISH_TILE": "avx"},
    "avx512": {"KERASISH_TILE": "avx512"},
    "neon": {"KERASISH_TILE": "neon"},
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_kernels_for(target):
    if target == "sse2" and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("needs an x86 processor")
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("kernels", "polynomials", "primitives", "safety")]
    command = [sys.executable, "-m", "pytest", "-q", "-x", *files]
    done = subprocess.run(command, env={**os.environ, **TARGETS[target]}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
