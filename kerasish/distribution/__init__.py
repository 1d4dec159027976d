"""Training on several processes and machines through MPI. docs/distributed.md is the guide."""

from kerasish._lacking import lacking_in
from kerasish.distribution.data_parallel import DataParallel, alone, distribution, set_distribution

__all__ = ["DataParallel", "alone", "distribution", "set_distribution"]

__getattr__ = lacking_in(__name__)
