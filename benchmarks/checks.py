"""What the checks of ids, labels and NaN cost: an epoch with them against one without. It must be under 2%.

Most of them run once in a `fit`, so its first epoch is the worst case, and that is what is measured.
"""

import statistics
import sys
import time
from contextlib import contextmanager, nullcontext
from unittest import mock

import kerasish as keras
from benchmarks.workloads import WORKLOADS
from kerasish._engine.core.convert import as_tensor
from kerasish._engine.core.primitive import Primitive
from kerasish._engine.primitives.index import check_ids
from kerasish.data.sources import Source
from kerasish.models import loops

SECONDS = 12  # For each workload.


@contextmanager
def without_checks():
    apply = Primitive.__call__

    def skipping(primitive, *operands, **params):
        return as_tensor(operands[0], "int32") if primitive is check_ids else apply(primitive, *operands, **params)

    with (
        mock.patch.object(Primitive, "__call__", skipping),
        mock.patch.object(Source, "fault", "found already"),
        mock.patch.object(loops, "_warn_if_not_finite", lambda *_: True),
    ):
        yield


def share(workload):
    """The median over pairs of epochs, and about how far chance may have moved it."""
    data = workload.data(workload.batch * workload.steps)
    model = workload.compiled(keras)
    sides = [(nullcontext, type(model._steps)()), (without_checks, type(model._steps)())]

    def epoch(mode, steps):
        model._steps = steps  # Each side has its own plans, on the same weights at the same addresses.
        with mode():
            started = time.perf_counter()
            model.fit(*data, workload.batch, verbose=0)
            return time.perf_counter() - started

    [epoch(*side) for side in sides]
    shares, end = [], time.perf_counter() + SECONDS
    while len(shares) < 9 or time.perf_counter() < end:
        order = (-1) ** len(shares)
        checked, bare = [epoch(*side) for side in sides[::order]][::order]
        shares.append(1 - bare / checked)
    low, middle, high = statistics.quantiles(shares)
    return middle, (high - low) * 1.57 / len(shares) ** 0.5


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        print("{:<12} {:6.1%} ± {:.1%}".format(name, *share(WORKLOADS[name])), flush=True)
