"""Numba kernels for both feature stages."""
