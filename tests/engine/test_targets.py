"""The kernel tests again, for other processors. LLVM splits vectors that are wider than this one's."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kerasish._engine.codegen.target import FAMILY
from tests.compat.oracle import environment

TARGETS = {
    "sse2": {"KERASISH_INSTRUCTION_SET": "x86-64"},
    "avx": {"KERASISH_TILE": "avx"},
    "avx512": {"KERASISH_TILE": "avx512"},
    "neon": {"KERASISH_TILE": "neon"},
}


# The kernels whose edges depend most on the shape of the tile and on the width of a vector.
QUICK_TESTS = ["every_shape_of_tile", "matrix_product", "convolution", "max_pooling", "fused_strides_and_broadcasts"]


def run_tests(settings, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-x", *arguments]
    done = subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


def test_the_main_kernels_with_another_tile():
    """NEON's tile differs from AVX's in both its lanes and its vectors, and from AVX-512's in its lanes."""
    tile = "avx" if FAMILY == "neon" else "neon"
    file = Path(__file__).with_name("test_kernels.py")
    run_tests({"KERASISH_TILE": tile}, *[f"{file}::test_{name}" for name in QUICK_TESTS], "-k", "many")


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_kernels_for(target):
    if target == "sse2" and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("needs an x86 processor")
    kernels = ["kernels", "attention", "quantized", "polynomials", "primitives", "safety"]
    passes = ["passes", "image_tiling", "random_networks"]
    files = [Path(__file__).with_name(f"test_{name}.py") for name in kernels + passes]
    run_tests(TARGETS[target], *files)


def test_neons_tile_multiplies_by_lane_and_spills_nothing():
    script = """if True:
        from kerasish._engine.codegen import backend, build, target
        machine = backend.machine_for_export(target.ALL_INSTRUCTION_SETS["aarch64"])
        (gemm,) = [spec for spec in build.all_kernels() if spec.name == "products.gemm"]
        sources = build.write_kernel(gemm)
        assert not any("masked.load" in source for source in sources)
        print(machine.emit_assembly(backend.optimised_module(sources, "gemm", True, machine)))
    """
    assembly = subprocess.check_output([sys.executable, "-c", script], env=environment(KERASISH_TILE="neon"), text=True)
    loops = re.findall(r"^(\.?LBB\w+):\n((?:\t.*\n)*?\tb\.\w+\t\1\n)", assembly, re.M)
    multiplying = [body for _, body in loops if "fmla" in body]
    assert max(body.count("fmla") for body in multiplying) == 4 * 6 * 4  # Four steps of six rows by four vectors.
    for body in multiplying:
        assert "[sp" not in body and "dup" not in body
