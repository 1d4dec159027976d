"""From a graph of primitives to a native plan: the passes, the lowering, and compiled functions."""
