"""One module for each board, with its description in `BOARD`. The module's name, with dashes, is the board's."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from stereofg.parameters.limits import check_choice

if TYPE_CHECKING:
    from stereofg_boards.board import Board


def board_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def load_board(name: str) -> "Board":
    check_choice("board", name, board_names())
    return import_module(f"{__name__}.{name.replace('-', '_')}").BOARD
