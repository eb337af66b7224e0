"""Fits the weights of the fused method's network. docs/training.md describes it. It is not in the wheel."""
