"""Ethernet frames between one host and the board, built and taken apart by the RFCs' layouts."""

import struct
import tempfile
from ipaddress import IPv4Address
from pathlib import Path

from stereofg.backends.device.udp_format import PORT
from stereofg_hdl.yosys import run_yosys

# Addresses that RFC 5737 keeps for examples. These frames exist only inside simulations.
BOARD_IP, HOST_IP = IPv4Address("192.0.2.2"), IPv4Address("192.0.2.1")
BOARD_MAC, HOST_MAC, BROADCAST = b"\x02\x53" + BOARD_IP.packed, bytes.fromhex("02aabbccdd01"), b"\xff" * 6
ARP, IPV4 = b"\x08\x06", b"\x08\x00"
ICMP, UDP = 1, 17
ARP_REQUEST, ARP_REPLY = 1, 2


def checksum(data):
    total = sum(struct.unpack(f">{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return (0xFFFF - (total % 0xFFFF or 0xFFFF)).to_bytes(2)


def arp(operation, target_ip=BOARD_IP):
    known = BOARD_MAC if operation == ARP_REPLY else bytes(6)
    body = struct.pack(">HHBBH", 1, 0x0800, 6, 4, operation) + HOST_MAC + HOST_IP.packed + known + target_ip.packed
    return (BOARD_MAC if operation == ARP_REPLY else BROADCAST) + HOST_MAC + ARP + body


def ipv4(protocol, payload, target_ip=BOARD_IP):
    header = struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(payload), 1, 0x4000, 64, protocol, 0)
    header += HOST_IP.packed + target_ip.packed
    return BOARD_MAC + HOST_MAC + IPV4 + header[:10] + checksum(header) + header[12:] + payload


def ping(data, target_ip=BOARD_IP):
    body = b"\x12\x34\0\1" + data
    return ipv4(ICMP, b"\x08\0" + checksum(b"\x08\0" + body) + body, target_ip)


def udp(source_port, payload, port=PORT):
    return ipv4(UDP, struct.pack(">4H", source_port, port, 8 + len(payload), 0) + payload)


def parse(frame):
    """("arp", operation, the target's IP), ("ping", its data) or ("udp", the host's port, the payload)."""
    assert len(frame) >= 60 and frame[6:12] == BOARD_MAC
    if frame[12:14] == ARP:
        assert frame[22:32] == BOARD_MAC + BOARD_IP.packed
        assert frame[:6] == (HOST_MAC if frame[21] == ARP_REPLY else BROADCAST)
        return "arp", frame[21], IPv4Address(frame[38:42])
    header, body = frame[14:34], frame[34 : 14 + int.from_bytes(frame[16:18])]
    assert (frame[:6], frame[12:14], checksum(header)) == (HOST_MAC, IPV4, b"\0\0")
    assert header[12:] == BOARD_IP.packed + HOST_IP.packed and len(frame) == max(60, 34 + len(body))
    if header[9] == ICMP:
        assert (body[:2], body[4:8], checksum(body)) == (b"\0\0", b"\x12\x34\0\1", b"\0\0")
        return "ping", body[8:]
    source_port, port, length, _ = struct.unpack_from(">4H", body)
    assert (header[9], source_port, length) == (UDP, PORT, len(body))
    return "udp", port, body[8:]


def verilog_to_rtlil(*sources):
    """The modules that LiteEth's Verilog holds, for a design that instantiates them."""
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "library.v").write_text("\n".join(sources))
        script = "read_verilog library.v; hierarchy; proc; setattr -unset src; write_rtlil library.il"
        run_yosys(script, Path(name))
        return (Path(name) / "library.il").read_text()
