"""`stereofg doctor`: what is wrong with a board, its link or a stereo rig."""

from typing import TYPE_CHECKING, Any

import click

from stereofg.cli import options
from stereofg.errors import DeviceError, InputError
from stereofg.parameters.limits import check_frame_size

if TYPE_CHECKING:
    from stereofg.backends.device.driver import DeviceBackend

_USUAL_SIZE = (320, 240)
_DEVICES = "usb, udp:HOST, serial:PORT, pcie or sim"


def _print_udev_rule(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from stereofg.backends.device.usb_link import parse_id, udev_rule

        click.echo(udev_rule(parse_id(None)), nl=False)
        context.exit()


@click.command(cls=options.RigCommand)
@click.argument("left", required=False)
@click.option("--backend", default="auto", metavar="NAME", help=f"{_DEVICES}; auto looks for a board.")
@click.option(
    "--size", type=options.Pair(), metavar="WxH", help="Of the timed frames. [LEFT's working size, or 320x240]"
)
@click.option("--seconds", type=click.FloatRange(0, 3600), default=1.0, help="How long to measure the link.")
@click.option(
    "--udev-rule",
    is_flag=True,
    expose_value=False,
    callback=_print_udev_rule,
    help="Print the rule that lets you use a board on Linux, and exit.",
)
@options.view_options
@options.rig_options
def doctor(
    left: str | None, backend: str, size: tuple[int, int] | None, seconds: float, chosen: dict[str, Any], **views: Any
) -> None:
    """Find boards, check them against the golden model, and measure their links.

    Given a recording, LEFT with --right or --side-by-side, it first checks the rig that made it.
    """
    from stereofg.backends import selection
    from stereofg.backends.device.selftest import VIDEO, textured_request
    from stereofg.backends.device.transport import NoDevice
    from stereofg.parameters import StereoParameters

    selection.check_backend(backend)
    if backend in selection.SOFTWARE:
        raise InputError(f"{backend} is no device: leave --backend out, or name {_DEVICES}")
    if size:
        check_frame_size(*reversed(size))
    disparities = chosen["disparities"]
    if left is not None:
        working_size, disparities = _check_rig(left, chosen, views)
        size = size or working_size
    elif any(views.values()) or chosen["calibration"]:
        raise InputError("the rig's options need a recording: give LEFT too")

    stereo = StereoParameters(disparities=disparities or StereoParameters.disparities)
    sample = textured_request(1, (size or _USUAL_SIZE)[0], stereo, VIDEO)
    absent = []
    links = selection.SEARCHED_LINKS if backend == "auto" else [backend]
    for link in links:
        try:
            with selection.open_device(link, sample) as device:
                _check_device(device, size, disparities, seconds)
        except NoDevice as reason:
            if backend != "auto":
                raise
            absent.append(str(reason))
    if len(absent) == len(links):
        click.echo(
            "\n".join([*absent, *_serial_hints(), "udp: no network was searched: name a board as --backend udp:HOST"])
        )
        verdict = "no device was found: the cpu back end needs none, and `--backend sim` tests the simulated one"
        if left is None:
            raise DeviceError(verdict)
        click.echo(verdict)


def _check_rig(left: str, chosen: dict[str, Any], views: dict[str, Any]) -> tuple[tuple[int, int], int]:
    """Returns the working size and the disparities that `segment` would take."""
    from stereofg.cli.console import print_table
    from stereofg.cli.settings import keywords
    from stereofg.media import Recording
    from stereofg.rig.options import RigOptions
    from stereofg.rig.setup import CHECKED_FRAMES, RigSetup

    if not (views["right"] or views["side_by_side"]):
        raise InputError("a rig has two views: pass --right or --side-by-side")
    if chosen["check"] is False:
        raise InputError("--no-check leaves nothing to do with a recording: leave one of them out")
    rig = RigSetup.of_sample(RigOptions(**keywords(**chosen)), Recording(left, **views).sample(CHECKED_FRAMES))
    if rig.alignment is None:
        raise InputError("the frames are too dark or too blank to check the rig: record a lit, textured scene")
    rows, cols = rig.geometry.shape
    findings = {
        "matched corners": rig.alignment.matches,
        "vertical offset": f"{rig.alignment.vertical_offset:.2f} px, give or take {rig.alignment.scatter:.2f}",
        "nearest disparity": f"{rig.alignment.nearest:.1f} px",
        "working size": f"{cols}x{rows}, {rig.stereo.disparities} disparities",
    }
    if chosen["calibration"]:
        findings["calibration"] = str(rig.reading)
    print_table(("rig", "in order and rectified"), findings.items())
    return (cols, rows), rig.stereo.disparities


def _check_device(
    device: "DeviceBackend", size: tuple[int, int] | None, disparities: int | None, seconds: float
) -> None:
    from dataclasses import replace

    from stereofg.backends.device import protocol, selftest
    from stereofg.cli.console import print_table

    built = device.capabilities
    stereo = selftest.built_stereo(built)
    similarity = selftest.VIDEO if built.similarity_fingerprint else None
    capabilities = {
        "protocol": f"version {protocol.VERSION}, {built.word_bits}-bit words",
        "widest frame": built.max_width,
        "stereo": f"{stereo.disparities} disparities, {stereo.aggregation}" if stereo else "none",
        "correlator": f"{built.lanes} lanes" if similarity else "none",
    }
    print_table(("device", device.name), capabilities.items())

    cols, rows = size or (min(_USUAL_SIZE[0], built.max_width), _USUAL_SIZE[1])
    timed = selftest.textured_request(
        rows, cols, stereo and replace(stereo, disparities=disparities or stereo.disparities), similarity
    )
    device.check(timed)
    for request in selftest.small_requests(built):
        selftest.measure(device, request)
    rate = selftest.measure(device, timed, seconds=seconds)
    faults = device.faults + device.resends
    results = {
        "rate": f"{rate.frames_per_second:.3g} frames/s at {cols}x{rows}" + ", stride 4, 4-bit bins" * bool(similarity),
        "link": f"{rate.frames_per_second * rate.bytes_per_frame / 1e6:.3g} MB/s, {rate.bytes_per_frame} bytes a frame",
        "host CPU": f"{1e3 * rate.cpu_seconds_per_frame:.2f} ms a frame",
        "link faults": f"{faults}, all mended: check the cable" if faults else "none",
    }
    print_table(("test frames", "match the golden model"), results.items())


def _serial_hints() -> list[str]:
    from serial.tools.list_ports import comports

    return [
        f"serial: {port.device} was not opened: try --backend serial:{port.device}" for port in comports() if port.vid
    ]
