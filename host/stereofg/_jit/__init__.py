"""Numba's plumbing: compiling, vector types and threads."""
