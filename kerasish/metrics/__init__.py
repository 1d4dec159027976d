"""Metrics: numbers that are gathered over batches and shown in the logs."""

from kerasish.metrics.metric import Metric

__all__ = ["Metric"]
