"""Background models: from a frame and its features to a mask."""

from importlib import import_module
from typing import TYPE_CHECKING

from stereofg.parameters.limits import check_choice

if TYPE_CHECKING:
    from stereofg.models.interface import BackgroundModel

_MODELS = {
    "fused": ("fused", "FusedModel"),
    "range-color": ("range_color", "RangeColorModel"),
    "lss": ("lss", "LssModel"),
}
METHODS = tuple(_MODELS)
DEFAULT_METHOD = "fused"


def model_class(method: str) -> "type[BackgroundModel]":
    check_choice("method", method, METHODS)
    module, name = _MODELS[method]
    return getattr(import_module(f"stereofg.models.{module}"), name)
