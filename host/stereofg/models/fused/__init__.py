"""The adaptive method that fuses range, color and shape."""

from stereofg.models.fused.model import FusedModel
from stereofg.models.fused.settings import FusedSettings

__all__ = ["FusedModel", "FusedSettings"]
