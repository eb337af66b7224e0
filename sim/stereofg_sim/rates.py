"""`python -m stereofg_sim.rates`: the frame rates that the simulated device gives at its ports."""

from collections.abc import Mapping, Sequence

import click

from stereofg.backends.device import protocol
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import Exchange
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.interface import Request
from stereofg.cli.console import print_table
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device import DeviceConfig
from stereofg_sim.transport import SimulatedTransport

_MHZ = click.FloatRange(1, 1000)


def simulated_rate(config: DeviceConfig, mhz: Mapping[str, float], requests: Sequence[Request]) -> float:
    """The frames a second of `requests`, sent over and over through a link that never waits.

    The clock count is that of a second round, so it leaves out the time to fill the cores.
    """
    link = SimulatedTransport(config, mhz)
    device = DeviceBackend(link)
    for request in [*requests, *requests]:
        device.submit(request)
    ends = []
    for _ in range(2):
        for _ in requests:
            device.collect()
        ends.append(link.design.cycles)
    return len(requests) * mhz["sync"] * 1e6 / (ends[1] - ends[0])


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--lanes", type=int, default=20)
@click.option("--word-bits", type=click.Choice(protocol.WORD_BITS), default=8)
@click.option("--mhz", type=_MHZ, default=150.0, help="The stereo core's clock.")
@click.option("--correlator-mhz", type=_MHZ, default=140.0)
@click.option("--link-mhz", type=_MHZ, default=60.0)
def main(lanes: int, word_bits: int, mhz: float, correlator_mhz: float, link_mhz: float) -> None:
    """Simulate 320x240 frames with 64 disparities. The defaults are those of the ECPIX-5 on USB."""
    stereo, clocks = StereoParameters(), {"sync": link_mhz, "stereo": mhz, "similarity": correlator_mhz}
    config = DeviceConfig(stereo=stereo, similarity=SimilarityParameters(), lanes=lanes, word_bits=word_bits)
    work = {"none": None, "stride 4, 4 bits": VIDEO, "stride 4, 8 bits": SimilarityParameters(stride=4)}
    rows = []
    for name, similarity in work.items():
        request = textured_request(240, 320, stereo, similarity)
        exchange = Exchange(request, 0, config.disparity_bits)
        rate = simulated_rate(config, clocks, [request])
        rows.append((name, f"{rate:.1f}", len(exchange.upload) + exchange.reply_bytes))
    print_table(("descriptors", "frames/s", "bytes both ways"), rows)


if __name__ == "__main__":
    main()
