"""What the tests of the recipes share."""

from pathlib import Path

from lab.packets import ICMP, ICMPV6, UDP, ether, icmp, icmpv6, ip, udp
from lab.probe import Probe

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
BUILTIN = EXAMPLES.parent / "packaging/builtin.yaml"
FAMILIES = (4, 6)
INFO_QUERY = b"\xff\xff\xff\xffTSource Engine Query\0"


def policy_of(recipe):
    return EXAMPLES / recipe / "weir.yaml"


def start(weir, recipe):
    weir.run("-c", policy_of(recipe))


def adopt(link, *addresses):
    """Gives the client more addresses, and the server a route to each."""
    link.client.ip(*(f"address add {address} dev {link.device}" + " nodad" * (":" in address)
                     for address in addresses))
    link.server.ip(*(f"route add {address} via {link.client_ip[6 if ':' in address else 4]}"
                     for address in addresses))


def unasked(link, source_port, port, data=b"", source="10.1.0.7"):
    """A datagram for the server from a made-up source."""
    return ether(ip(source, link.server_ip[4], UDP, udp(source_port, port, data)))


def echo_request(source, destination):
    if ":" in source:
        return ether(ip(source, destination, ICMPV6, icmpv6(128)))
    return ether(ip(source, destination, ICMP, icmp(8)))


def spend(weir, link, cap, frames):
    """Slows a cap so that it stays empty, and empties it with frames of which it matches some."""
    weir.command("set", cap, "rate=1/day", "burst=1")
    _, limited = weir.counts(cap)
    Probe(link).deliver(frames * 2)
    assert weir.counts(cap)[1] > limited, f"{cap} refused nothing"
