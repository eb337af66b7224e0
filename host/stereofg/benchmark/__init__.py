"""Timing each feature beside its peer, for `stereofg bench`."""

FEATURES = (
    "box",
    "sgm",
    "descriptors",
    "fused",
    "mono",
    "range-color",
    "lss",
    "fit",
    "save",
    "load",
    "rectify",
    "read",
    "write",
    "start-up",
    "accuracy",
)
SIZES = ((160, 120), (320, 240), (333, 251), (640, 480), (1280, 720))
