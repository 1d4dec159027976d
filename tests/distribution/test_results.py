"""On two and on three ranks, every scenario gives one process's result, and the same bits on every rank."""

import functools
import pickle

import numpy as np
import pytest

from kerasish import tree
from tests.distribution import scenarios
from tests.distribution.jobs import launch, needs_mpi

pytestmark = needs_mpi


@pytest.fixture(scope="module", params=[2, 3])
def results(request, tmp_path_factory):
    """Each rank's."""
    folder = tmp_path_factory.mktemp("results")
    job = launch(request.param, "tests/distribution/scenarios.py", *scenarios.SCENARIOS, folder=folder)
    assert job.returncode == 0, job.stderr
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(request.param)]


@functools.cache
def alone(name, ranks):
    return scenarios.run(name, None, ranks)


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_ranks_give_the_result_of_one_process(results, name):
    first, *others = (dict(tree.flatten_with_path(each[name])) for each in results)
    expected = dict(tree.flatten_with_path(alone(name, len(results) if name == "py_dataset" else 1)))
    assert first.keys() == expected.keys()
    for path, value in first.items():
        if value is not None:
            relative = 0 if "weights" in path else 1e-6  # A summed loss or metric is far above 1.
            np.testing.assert_allclose(value, expected[path], relative, 1e-5, equal_nan=False, err_msg=str(path))
        for other in others:
            np.testing.assert_array_equal(other[path], value, err_msg=str(path))
