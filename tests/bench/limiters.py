"""One limit for each source, as weir and its rivals spell it. Each gets a server of its own."""

from dataclasses import dataclass

from lab.peers import introduce

TABLE_SIZE = 65536
NFTABLES_PERIODS = {"s": "second", "hour": "hour"}


@dataclass
class Limit:
    count: int = 1000
    period: str = "s"
    burst: int = 100
    only_syns: bool = False
    # How long the rivals keep an idle source: longer than it waits for its turn in a row.
    expiry_s: int = 10


def no_limiter(lab, link, limit):
    pass


def nftables(lab, link, limit):
    rules = lab.folder / "limit.nft"
    rules.write_text(f"""
        table netdev bench {{
            set sources {{
                type ipv4_addr; size {TABLE_SIZE}; flags dynamic; timeout {limit.expiry_s}s;
            }}
            chain ingress {{
                type filter hook ingress device {link.device} priority 0;
                {"tcp flags & (syn | ack) == syn" * limit.only_syns} update @sources {{ \\
                    ip saddr limit rate over {limit.count}/{NFTABLES_PERIODS[limit.period]} \\
                    burst {limit.burst} packets }} drop
            }}
        }}
    """)
    link.server.run(f"nft -f {rules}")


def hashlimit(lab, link, limit):
    """In the raw table, the earliest that iptables has."""
    link.server.run(
        f"iptables -t raw -A PREROUTING -i {link.device} {'-p tcp --syn' * limit.only_syns} "
        "-m hashlimit --hashlimit-name bench --hashlimit-mode srcip "
        f"--hashlimit-above {limit.count}/{limit.period} --hashlimit-burst {limit.burst} "
        f"--hashlimit-htable-size {TABLE_SIZE} --hashlimit-htable-max {TABLE_SIZE} "
        f"--hashlimit-htable-expire {limit.expiry_s * 1000} -j DROP")


def weir_in(mode):
    def install(lab, link, limit):
        matches = {"proto": "tcp", "syn": True} if limit.only_syns else {}
        lab.weir(link.server).start({"rate": f"{limit.count}/{limit.period}", "burst": limit.burst,
                                     "max_sources": TABLE_SIZE, **matches}, mode=mode)

    return install


# For native XDP on a veth the kernel copies each packet. A NIC's driver does not.
LIMITERS = {"no limiter": no_limiter, "nftables": nftables, "hashlimit": hashlimit,
            "weir": weir_in("native"), "weir at tc": weir_in("tc")}


def guarded_links(lab, limit, names=tuple(LIMITERS)):
    """For each limiter, by name, a new link whose server it guards."""
    links = {}
    for name in names:
        link = links[name] = lab.link()
        introduce(link)
        link.route_strangers()
        LIMITERS[name](lab, link, limit)
    return links
