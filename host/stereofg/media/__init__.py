"""Files in and out: videos, folders of images, masks, disparity maps and pictures for people to look at."""

import lazy_loader

# The names are listed in __init__.pyi. Loading them on first use spares FFmpeg to whoever only needs a small file.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
