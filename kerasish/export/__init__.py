"""Models as ONNX files, translated from their graph of primitives."""

from kerasish.export.model import export_model

__all__ = ["export_model"]
