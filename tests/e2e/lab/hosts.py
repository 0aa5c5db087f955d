"""Test hosts: network namespaces with no route out, and the devices that join them."""

import contextlib
import ctypes
import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess

import pytest

from .packets import DESTINATION_MAC, SOURCE_MAC

CLONE_NEWNET = 0x40000000
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
SO_RCVBUFFORCE = 33

_libc = ctypes.CDLL(None, use_errno=True)


def _enter(namespace_file):
    if _libc.setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Host:
    """A network namespace. `cleanup` is the ExitStack that ends it and all that it opens."""

    def __init__(self, name, cleanup):
        self.name = name
        self.path = f"/run/netns/{name}"
        self.cleanup = cleanup
        subprocess.run(["ip", "netns", "add", name], check=True)
        cleanup.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        # Addresses work at once, and the kernel sends little of its own.
        self.sysctl("net.ipv6.conf.default.accept_dad", 0)
        self.sysctl("net.ipv6.conf.default.router_solicitations", 0)
        self.sysctl("net.ipv4.conf.all.rp_filter", 0)
        self.sysctl("net.ipv4.conf.default.rp_filter", 0)
        self.ip("link set lo up")

    def command(self, *words):
        """The argv that runs a program here. `ip netns exec` would hide /sys/fs/bpf from it."""
        return ["nsenter", f"--net={self.path}", *map(str, words)]

    def run(self, *lines):
        """Runs command lines, without a shell. Each must succeed; returns the last one's output."""
        for line in lines:
            done = subprocess.run(self.command(*shlex.split(line)), capture_output=True, text=True,
                                  timeout=60)
            assert done.returncode == 0, f"{line}: {done.stderr}"
        return done.stdout

    def ip(self, *lines):
        """Runs commands of `ip` in one process, since every test makes hosts."""
        with self.inside():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True,
                           stdout=subprocess.DEVNULL, timeout=60)

    @contextlib.contextmanager
    def inside(self):
        """Moves this thread here. What it opens meanwhile stays here."""
        with open("/proc/thread-self/ns/net") as home, open(self.path) as here:
            _enter(here)
            try:
                yield
            finally:
                _enter(home)

    def sysctl(self, name, value):
        with self.inside(), open("/proc/sys/" + name.replace(".", "/"), "w") as file:
            file.write(str(value))

    def unheard_datagrams(self):
        """How many IPv4 datagrams have come for ports with no socket, as a flood's do."""
        return self.udp_counter("NoPorts")

    def udp_counter(self, name):
        with self.inside(), open("/proc/thread-self/net/snmp") as file:
            names, values = (line.split() for line in file if line.startswith("Udp:"))
        return int(values[names.index(name)])

    def socket(self, family, kind, protocol=0):
        """A socket on this host, which times out and has room for all that a test sends it."""
        with self.inside():
            made = self.cleanup.enter_context(socket.socket(family, kind, protocol))
        made.settimeout(10)
        if kind != socket.SOCK_STREAM:
            made.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        return made

    def tun(self, name):
        """Makes a tun device. An IP packet written to the returned file arrives on it."""
        with self.inside():
            file = self.cleanup.enter_context(open("/dev/net/tun", "r+b", buffering=0))
        fcntl.ioctl(file, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
        os.set_blocking(file.fileno(), False)
        self.run(f"ip link set {name} up")
        return file

    def device(self, name):
        """What `ip link` knows of a device."""
        return json.loads(self.run(f"ip -json -details link show dev {name}"))[0]

    def sent_frames(self, name):
        return json.loads(self.run(f"ip -json -stats link show dev {name}"))[0]["stats64"]["tx"][
            "packets"]

    def xdp_program(self, device):
        """The id of the XDP program on a device, or None."""
        return self.device(device).get("xdp", {}).get("prog", {}).get("id")

    def tc_filters(self, device, direction):
        """The names of the BPF filters on a device's qdisc."""
        filters = json.loads(self.run(f"tc -json filter show dev {device} {direction}") or "[]")
        return [entry["options"].get("bpf_name") for entry in filters if "options" in entry]


class Link:
    """A veth pair between two hosts, named `device` at both ends.

    The ends have the default addresses of packets.ether(), so its frames go from client to server.
    Link number n is 198.18.n.0/24 and 2001:db8:n::/64; `server_ip` and `client_ip` are by family.
    """

    def __init__(self, server, client, number=0, mtu=1500):
        self.server, self.client = server, client
        self.device = f"eth{number}"
        self.server_ip = {4: f"198.18.{number}.1", 6: f"2001:db8:{number}::1"}
        self.client_ip = {4: f"198.18.{number}.2", 6: f"2001:db8:{number}::2"}

        # Two queues, so that native XDP runs on two cores at once.
        shape = f"mtu {mtu} numtxqueues 2 numrxqueues 2"
        server.ip(f"link add {self.device} address {DESTINATION_MAC} {shape} type veth "
                  f"peer name {self.device} address {SOURCE_MAC} {shape} netns {client.name}")
        for host, own in (server, self.server_ip), (client, self.client_ip):
            host.ip(f"address add {own[4]}/24 dev {self.device}",
                    f"address add {own[6]}/64 dev {self.device} nodad",
                    f"link set {self.device} up")
        # Asking for the state makes the kernel act on the new carrier now, not within a second.
        for host in server, client:
            host.ip(f"link show {self.device}")

    def route_strangers(self):
        """Sends the server's answers to made-up sources to the client, which discards them."""
        for address in self.client_ip.values():
            self.server.run(f"ip route add default via {address}")


def add_device(host, words):
    done = subprocess.run(host.command("ip", "link", "add", *words.split()), capture_output=True,
                          text=True, timeout=60)
    if "Unknown device type" in done.stderr:
        pytest.skip(f"this kernel cannot do `ip link add {words}`; scripts/vm-test's can")
    assert done.returncode == 0, done.stderr
