"""Foreground segmentation from census stereo, color and local self-similarity."""

import lazy_loader

# The names are listed in __init__.pyi, and loaded on first use: `stereofg --help` waits for neither Numba nor OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
