"""Background estimation and removal based on range and color (Gordon, Darrell, Harville and Woodfill, 1999)."""

from stereofg.models.range_color.model import RangeColorModel, RangeColorSettings

__all__ = ["RangeColorModel", "RangeColorSettings"]
