"""`stereofg build` and `stereofg flash`."""

import logging
import warnings
from collections.abc import Callable
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereofg.errors import DeviceError, InputError
from stereofg.parameters.limits import check_choice
from stereofg.parameters.stereo import AGGREGATIONS
from stereofg_boards.boards import board_names, load_board

if TYPE_CHECKING:
    from stereofg_boards.board import Board
    from stereofg_boards.programmer import Programmer
    from stereofg_boards.toolchain import Build

log = logging.getLogger("stereofg.flash")

_VIVADO_BOARD = "litefury"
_MHZ = click.FloatRange(25, 400)
_LINK_OPTIONS = {"usb_id": "usb", "usb_serial": "usb", "ip_address": "ethernet"}
_CHANGES = (
    click.option("--disparities", type=int, help="The most that a request may search; 0 leaves stereo out."),
    click.option("--aggregation", type=click.Choice(AGGREGATIONS), help="How the stereo core sums its costs."),
    click.option("--max-width", type=int, help="The widest frame."),
    click.option("--lanes", type=int, help="Lanes of the correlator, a multiple of 4; 0 leaves it out."),
    click.option("--mhz", type=_MHZ, help="The stereo core's clock, and a limit on the correlator's."),
    click.option("--correlator-mhz", type=_MHZ, help="The correlator's clock."),
    click.option("--usb-id", metavar="VID:PID", help="The board's USB ID, in hexadecimal."),
    click.option("--usb-serial", metavar="TEXT", help="The board's USB serial number."),
    click.option("--ip-address", type=IPv4Address, metavar="A.B.C.D", help="The board's address on Ethernet."),
    click.option("--seed", type=click.IntRange(0, 2**31), help="The placer's seed: try another if timing is missed."),
)


def _with_changes(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_CHANGES):
        command = option(command)
    return command


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}


def _refuse(changes: dict[str, Any], reason: str) -> None:
    if given := _given(changes):
        raise InputError(f"--{next(iter(given)).replace('_', '-')} does not apply {reason}: leave it out")


def _changed_board(name: str, changes: dict[str, Any]) -> "Board":
    from amaranth.hdl import UnusedElaboratable

    from stereofg.backends.device.usb_link import parse_id

    warnings.simplefilter("ignore", UnusedElaboratable)  # a refused option leaves a design half made
    board = load_board(name)
    foreign = {option: changes[option] for option, link in _LINK_OPTIONS.items() if link != board.link}
    _refuse(foreign, f"to a board on {board.link}")
    if board.link == "usb":
        changes = changes | {"usb_id": parse_id(changes["usb_id"])}
    return board.changed(**_given(changes))


def _write_vivado_project(out: Path, changes: dict[str, Any]) -> None:
    from stereofg_boards.litefury import SIZES, WORD_BITS, write_project

    _refuse({name: changes.pop(name) for name in (*_LINK_OPTIONS, "seed")}, "to the LiteFury")
    sizes = SIZES.changed(**_given(changes))
    write_project(out, sizes.device_config(word_bits=WORD_BITS, packed=False), sizes.core_clocks)


def _build_core(name: str, changes: dict[str, Any]) -> "Build":
    from stereofg_boards.cores import CORES
    from stereofg_boards.harness import build_core

    check_choice("core", name, CORES)
    placing = _given({option: changes.pop(option) for option in ("mhz", "seed")})
    placing.setdefault("mhz", CORES[name].mhz)
    _refuse(changes, "to --core")
    return build_core(CORES[name].make(), placer=CORES[name].placer, **placing)


@click.command()
@click.option("--board", metavar="NAME", help=f"One of {', '.join(board_names())}, {_VIVADO_BOARD}.")
@click.option("--core", metavar="NAME", help="Place and route one core alone, such as stereo or similarity.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Where the results go.  [default: build/NAME]"
)
@_with_changes
def build(board: str | None, core: str | None, out: Path | None, **changes: Any) -> None:
    """Build a board's bitstream, with a report of its clocks and resources.

    Options that are left out take the board's values. For the LiteFury, this writes a Vivado project.
    """
    if (board is None) == (core is None):
        raise click.UsageError(f"give either --board ({', '.join(board_names())}, {_VIVADO_BOARD}) or --core")
    out = out or Path("build", board or f"{core}-core")
    if board == _VIVADO_BOARD:
        _write_vivado_project(out, changes)
        click.echo(f"Wrote a Vivado project to {out}")
        return
    if core is not None:
        result = _build_core(core, changes).copy_to(out)
    else:
        check_choice("board", board, [*board_names(), _VIVADO_BOARD])
        result = _changed_board(str(board), changes).build().copy_to(out)
    result.report.print()
    click.echo(f"Wrote {result.bitstream} and {out / 'report.json'}")


@click.command()
@click.option("--board", metavar="NAME", required=True, help=f"One of {', '.join(board_names())}.")
@click.option("--permanent", is_flag=True, help="Write the board's flash memory, not the FPGA's SRAM.")
@click.option(
    "--bitstream", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Load this; do not build."
)
@click.option("--programmer", metavar="NAME", help="openFPGALoader's name for the board, if it is not found.")
@_with_changes
def flash(board: str, permanent: bool, bitstream: Path | None, programmer: str | None, **changes: Any) -> None:
    """Load a board through openFPGALoader, building its bitstream first if that is not in the cache."""
    from stereofg_boards.programmer import find_programmer

    if board == _VIVADO_BOARD:
        raise InputError(f"the LiteFury needs Vivado: `stereofg build --board {board}` writes its project")
    chosen = _changed_board(board, changes)
    if bitstream:
        _refuse(changes, "to a ready bitstream")
    loader = find_programmer(chosen, programmer)
    bitstream = bitstream or chosen.build().bitstream
    loader.load(bitstream, permanent=permanent)
    click.echo(f"Loaded {bitstream}. Check it with `stereofg doctor --backend {_await_backend(chosen, loader)}`.")


def _await_backend(board: "Board", loader: "Programmer") -> str:
    """The name of the back end that reaches a board that was just loaded."""
    from stereofg_boards.programmer import await_usb

    if board.link == "ethernet":
        return f"udp:{board.ip_address}"
    if board.link == "serial":
        return f"serial:{loader.serial_port() or 'PORT'}"
    address = "{:04x}:{:04x}".format(*board.usb_id)
    try:
        await_usb(address)
    except DeviceError as error:
        log.warning("The board is loaded, but cannot be used yet. %s", error)
    return f"usb:{address}"
