"""Which frames a video file holds, and when they are shown, from its packets alone."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

_GAP = 1.5  # frame periods between two frames, from which there is room for another
_REORDERED = 8  # packets by which the order of decoding may differ from the order of showing
_PROBED = 256  # packets that FFmpeg may have read by the time that a file is open
_LONGEST_PAUSE = 3600  # seconds; after a longer one, a clock that may jump has been set anew
_MOST_LOST = 10_000  # frames in one gap
_AVI_HEADER = 8  # bytes before each packet
_MAY_JUMP = 0x200  # FFmpeg's AVFMT_TS_DISCONT, which transport streams have


class _Packet(NamedTuple):
    shown: float | None  # seconds
    decoded: float | None
    key: bool
    hidden: bool  # by an edit list
    incomplete: bool  # by the container's account


@dataclass(frozen=True)
class Timeline:
    """Frames are numbered in the order of showing, and packets in the order of the file."""

    times: list[float]  # of each frame, in seconds from the first
    frames: list[int | None]  # of each packet; None if it shows none
    keys: list[tuple[int, int]]  # the frames at which decoding can start, each with its packet
    lost: frozenset[int]  # frames whose packets are gone
    counted: bool  # the packets do not say when they are shown, so `frames` holds only for key frames
    cut: bool  # the file ends too soon


def read_timeline(container: Any, path: Path, complaints: list[Any], *, steady: bool) -> Timeline:
    """Read through a container, which was opened inside `ffmpeg_errors`. With `steady`, every gap is a loss."""
    stream = container.streams.video[0]
    period = 1 / float(stream.average_rate or stream.guessed_rate or 30)
    packets, breaks, cut = _list_packets(container, path, complaints, period)
    # A recording that starts between key frames shows nothing before the first.
    first = next((number for number, packet in enumerate(packets) if packet.key), 0)
    stamps = _stamps(container, packets, period)
    shown = [number for number in range(first, len(packets)) if not packets[number].hidden]
    if stamps:
        shown = sorted((number for number in shown if stamps[number] >= stamps[first]), key=stamps.__getitem__)
        slots = _with_lost(shown, stamps, range(len(packets)) if steady else breaks, cut)
    else:
        slots = [(place * period, number) for place, number in enumerate(shown)]
    index_of = {number: index for index, (_, number) in enumerate(slots)}
    later_keys = [(index_of[number], number) for number in shown if packets[number].key and number in index_of]
    return Timeline(
        times=[round(time - slots[0][0], 9) for time, _ in slots],
        frames=[index_of.get(number) for number in range(len(packets))],
        keys=[(0, first), *(key for key in later_keys if key[0])],
        lost=frozenset(index for index, (_, number) in enumerate(slots) if number is None),
        # AVI's times are those of the order of decoding.
        counted=not stamps or (container.format.name == "avi" and stream.codec_context.has_b_frames),
        cut=cut,
    )


@contextmanager
def ffmpeg_errors() -> Iterator[list[Any]]:
    """Collect the errors that FFmpeg logs on this thread. Of some damage it tells in no other way."""
    from av import logging

    level, skipping = logging.get_level(), logging.get_skip_repeated()
    logging.set_level(logging.ERROR)
    logging.set_skip_repeated(False)
    try:
        with logging.Capture() as logged:
            yield logged
    finally:
        logging.set_level(level)
        logging.set_skip_repeated(skipping)


def _list_packets(
    container: Any, path: Path, complaints: list[Any], period: float
) -> tuple[list[_Packet], list[int], bool]:
    """The video's packets; the rising numbers of those near which data is missing; and whether the file is cut."""
    import av

    stream = container.streams.video[0]
    avi = container.format.name == "avi"
    # AVI's reader counts the packets that it finds, so after damage only the index knows their times.
    indexed = {entry.pos + _AVI_HEADER: entry.timestamp for entry in stream.index_entries} if avi else {}
    said: list[str] = []

    def complained() -> bool:
        """Matroska's reader passes over damage to the next cluster, and only logs that."""
        new = [message for _, name, message in complaints if name.startswith("matroska")]
        complaints.clear()
        said.extend(new)
        return bool(new)

    packets: list[_Packet] = []
    breaks = set(range(_PROBED)) if complained() else set()
    end, passed_over, failed = 0.0, 0, False
    try:
        for packet in container.demux():
            if complained():
                breaks.add(len(packets))
            if not packet.size:
                continue
            tick = float(packet.time_base)
            stamps = packet.pts, packet.dts
            if avi and packet.stream.index == stream.index and packet.dts is not None:
                if (known := indexed.get(packet.pos, packet.dts + passed_over)) != packet.dts + passed_over:
                    breaks.add(len(packets))
                passed_over, stamps = known - packet.dts, (known, known)
            shown, decoded = (None if stamp is None else stamp * tick for stamp in stamps)
            end = max(end, (shown or decoded or 0) + (packet.duration or 0) * tick)
            if packet.stream.index == stream.index:
                packets.append(_Packet(shown, decoded, packet.is_keyframe, packet.is_discard, packet.is_corrupt))
    except (av.FFmpegError, IndexError):
        failed = True
    for number, packet in enumerate(packets):
        # Where transport streams were joined, the packet counter starts again, just before a key frame.
        if packet.incomplete and not any(later.key for later in packets[number + 1 : number + 3]):
            breaks.add(number)
    if packets and packets[-1].incomplete:
        packets.pop()
        failed = True
    return packets, sorted(breaks), failed or _ends_early(container, path, end + _GAP * period, said)


def _ends_early(container: Any, path: Path, end: float, said: list[str]) -> bool:
    """A stated duration that is too long proves nothing by itself, since it counts the padding of the sound."""
    import av

    stream = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg shortens its duration to suit the file's size, but not its count
        return end < stream.frames * stream.time_base
    if len(entries := stream.index_entries) and entries[-1].pos + entries[-1].size > path.stat().st_size:
        return True
    if container.duration is None:
        return any("ended prematurely" in message for message in said)
    return bool(said) and end < container.duration / av.time_base


def _stamps(container: Any, packets: Sequence[_Packet], period: float) -> list[float]:
    """When each packet is shown, on a clock that never starts again; or nothing, where frames can only be counted."""
    stamps = [packet.shown for packet in packets if packet.shown is not None]
    if len(stamps) < len(packets):  # a raw stream
        return []
    if container.format.flags & _MAY_JUMP:
        decoded = [
            stamp if packet.decoded is None else packet.decoded for packet, stamp in zip(packets, stamps, strict=True)
        ]
        steps = [later - earlier for earlier, later in pairwise(decoded)]
        jumps = [number for number, step in enumerate(steps, 1) if not 0 <= step <= _LONGEST_PAUSE]
        shift = 0.0
        for start, stop in pairwise([*jumps, len(packets)]):
            shift += period - steps[start - 1]
            if packets[start].key:  # another recording, whose decoder may run further ahead or less far
                shift = max(stamps[max(0, start - _REORDERED) : start]) + period - min(stamps[start:stop])
            stamps[start:stop] = [stamp + shift for stamp in stamps[start:stop]]
    return stamps if len({round(stamp, 6) for stamp in stamps}) == len(stamps) else []


def _with_lost(
    shown: list[int], stamps: list[float], breaks: Sequence[int], cut: bool
) -> list[tuple[float, int | None]]:
    """Each frame's time and packet. A gap near a break is filled with lost frames, so later ones keep their numbers."""
    slots: list[tuple[float, int | None]] = [(stamps[number], number) for number in shown[:1]]
    steps = [stamps[later] - stamps[earlier] for earlier, later in pairwise(shown)]
    period = median(steps) if steps else 0
    for (earlier, later), step in zip(pairwise(shown), steps, strict=True):
        if step > _GAP * period:
            if cut and later in shown[-_REORDERED // 2 :]:
                break  # the frames that come between were beyond the cut
            nearest = bisect_left(breaks, min(earlier, later) - _REORDERED)
            count = round(step / period)
            if nearest < len(breaks) and breaks[nearest] <= max(earlier, later) + _REORDERED and count <= _MOST_LOST:
                slots += [(stamps[earlier] + step * part / count, None) for part in range(1, count)]
        slots.append((stamps[later], later))
    return slots
