"""Users' data as batches: arrays of every kind, generators and `PyDataset`s."""

from kerasish.data.packing import pack_x_y_sample_weight, unpack_x_y_sample_weight
from kerasish.data.py_dataset import PyDataset

__all__ = ["PyDataset", "pack_x_y_sample_weight", "unpack_x_y_sample_weight"]
