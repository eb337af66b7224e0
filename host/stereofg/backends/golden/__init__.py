"""The NumPy definition of both feature stages, written to be read."""
