"""The primitives, one file a family. They are strict: operands are tensors, and dtypes already agree."""
