"""weir's package on a booted server: whatever happens, the network works and the limits hold."""

import re

from lab.wait import wait_for

from booted import ADMIN, WAYS

TEN = {"name": "r", "proto": "udp", "port": 9, "rate": "1/hour", "burst": 10}
POLICY = {"interfaces": ["virt", "bond0", "vlan7"], "rules": [TEN]}
BANNED = "198.18.11.66"
JUMBO = 8900

TUNNELS = """
ip netns add peer
ip link add near type veth peer name far netns peer
for end in 1 2; do
    [ $end = 1 ] && on= device=near || { on='ip netns exec peer' device=far; }
    $on ip address add 198.18.20.$end/24 dev $device
    $on ip link set $device up
    $on ip link add gre1 type gre local 198.18.20.$end remote 198.18.20.$((3 - end)) dev $device
    $on ip link add ipsec type xfrm dev $device if_id 7
    for from in 1 2; do
        ends="src 198.18.20.$from dst 198.18.20.$((3 - from)) proto esp"
        $on ip xfrm state add $ends spi $from mode tunnel if_id 7 enc cipher_null ''
        [ $from = $end ] && way=out || way=in
        $on ip xfrm policy add dir $way if_id 7 tmpl $ends mode tunnel
    done
    $on ip address add 198.18.21.$end/24 dev gre1
    $on ip address add 198.18.22.$end/24 dev ipsec
    $on ip link set gre1 up
    $on ip link set ipsec up
done
"""


def assert_limits(server):
    assert {way: server.passed(way) for way in WAYS} == dict.fromkeys(WAYS, 10)
    assert server.passed("virt", JUMBO) == 10
    assert server.passed("virt", source=BANNED) == 0
    assert server.status()["degraded"] == []


def assert_no_limits(server):
    assert server.passed("virt", JUMBO, BANNED) == server.passed("vlan7") == 30
    assert "xdp" not in server.run("ip link")


def wait_for_best_hooks(server):
    best = {"virt": "tc" if server.kernel == "6.1" else "native", "plain0": "tc", "plain1": "tc"}
    wait_for(lambda: server.hooks() == best, f"the hooks {best}", 60)


def test_upgrade_after_the_mtu_has_risen_under_the_releases_xdp(server):
    server.install("release")
    server.write_policy(**POLICY)
    server.run(f"systemctl reload weir; weir ban {BANNED}")
    assert server.hooks()["virt"] == "native"
    server.serve_dhcp()

    server.install("current")
    wait_for_best_hooks(server)
    assert server.run("weir --version").split()[1] in server.run("dpkg-query --show weir")
    assert_limits(server)
    server.run("systemctl stop weir")
    assert_no_limits(server)


def test_life_from_install_to_purge(server):
    server.install("current")
    server.write_policy(**POLICY)
    server.run(f"systemctl reload weir; weir ban {BANNED}")
    assert server.journal().count("rule r: added") == 1
    server.serve_dhcp()
    wait_for_best_hooks(server)
    assert_limits(server)
    server.run("systemctl restart weir")
    assert_limits(server)

    server.write_policy("edge", interfaces=["lo"], mode="native", rules=[])
    server.run("systemctl enable weir@edge")
    server.reboot()
    server.wait_for_lease()
    wait_for_best_hooks(server)
    assert_limits(server)
    assert server.attempt("systemctl is-active weir@edge").stdout == "failed\n"
    assert "XDP" in server.journal("weir@edge")
    [limited_s] = re.findall(r"([\d.]+)\].* virt: limiting at tc", server.journal())[:1]
    [up_s] = re.findall(r"([\d.]+)\].* virt: Link UP", server.journal("systemd-networkd"))[:1]
    assert float(limited_s) < float(up_s)

    server.write_policy("edge", interfaces=["admin"], rules=[])
    server.run("systemctl start weir@edge; weir --instance edge status; dpkg --purge weir")
    assert_no_limits(server)
    assert server.run("ls /sys/fs/bpf /var/lib /run").count("weir") == 0
    assert server.attempt("systemctl is-active weir@edge").stdout != "active\n"


def test_tunnels_pacing_and_the_operators_own_session(server):
    server.install("current")
    server.run(TUNNELS)
    pings = {"name": "r", "proto": "icmp", "rate": "1/hour", "burst": 3}
    paced = {"name": "paced", "direction": "out", "interface": "virt", "rate": "1mbit",
             "algorithm": "leaky-bucket"}
    policy = {"interfaces": ["admin", "virt", "near", "gre1", "ipsec"], "rules": [pings, paced]}
    server.write_policy(**policy)
    server.run("systemctl reload weir")
    for network in 20, 21, 22:
        assert " 3 received" in server.attempt(
            f"ip netns exec peer ping -c 8 -i 0.05 -W 2 198.18.{network}.1").stdout
    assert re.findall(r"qdisc (\S+)", server.run("tc qdisc show dev virt"))[:3] == ["mq", "fq",
                                                                                    "fq"]

    server.write_policy(**policy, deny=[ADMIN])
    assert server.attempt("systemctl reload weir").returncode == 1
    assert "your own SSH session" in server.journal()
    assert "--force" in server.attempt("weir add all rate=0").stderr
