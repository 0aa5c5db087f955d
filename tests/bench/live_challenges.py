"""Challenges with real clients and servers, beside the kernel's cookies and nftables' synproxy."""

import concurrent.futures
import socket
import subprocess
import types

from figures import Compared
from lab.challenges import retransmissions
from lab.nginx import start_nginx
from lab.peers import introduce, tcp_listener
from lab.wait import Stopwatch, wait_for
from live_rivals import FLOODED_CORE, SYNS_A_SECOND, medians, on_core, request_pages, spoofed

CAP = SYNS_A_SECOND // 100
CLIENTS = [f"198.19.{number // 250}.{number % 250 + 1}" for number in range(500)]
FORGED = "8.0.0.0/5, 16.0.0.0/4, 32.0.0.0/3, 64.0.0.0/2"


def caps(action="challenge"):
    total = {"per": "total", "rate": f"{CAP}/s", "burst": CAP // 10}
    return [{"name": "syn", "tcp_flags": "syn", **total, "action": action, "exempt": ["known"]},
            {"name": "stray", "tcp_flags": "no-syn", **total, "exempt": ["established"]},
            {"name": "dns", "proto": "udp", **total, "action": action, "exempt": ["known"]}]


def nft(lab, host, rules):
    (lab.folder / "rules.nft").write_text(rules)
    host.run(f"nft -f {lab.folder}/rules.nft")


def drop_at_ingress(lab, host, match):
    nft(lab, host, f"""table netdev drops {{ chain ingress {{
        type filter hook ingress device eth0 priority 0; {match} drop; }}; }}""")


def new_link(lab):
    """Its client has all of CLIENTS, and drops the answers to forged sources at once."""
    link = lab.link()
    introduce(link)
    link.route_strangers()
    link.client.ip("address add 198.19.0.0/16 dev lo")
    drop_at_ingress(lab, link.client, f"ip daddr {{ {FORGED} }}")
    return link


def synproxy(lab, link):
    """As its manual sets it up."""
    nft(lab, link.server, """table ip proxy {
        chain raw { type filter hook prerouting priority raw; tcp flags syn notrack; }
        chain input { type filter hook input priority filter;
            tcp dport 80 ct state invalid,untracked synproxy mss 1460 wscale 7 timestamp sack-perm
            ct state invalid drop; }; }""")
    link.server.sysctl("net.netfilter.nf_conntrack_tcp_loose", 0)


DEFENCES = {
    "kernel cookies": lambda lab, link: None,
    "synproxy": synproxy,
    "weir": lambda lab, link: lab.weir(link.server).start(*caps(), mode="native",
                                                          challenge_rate="10M/s"),
    "weir at tc": lambda lab, link: lab.weir(link.server).start(*caps(), mode="tc",
                                                                challenge_rate="10M/s"),
}


def defended_links(lab, defences):
    links = {name: new_link(lab) for name in defences}
    for name, link in links.items():
        defences[name](lab, link)
    return links


def cost_of_a_syn(lab):
    """A veth does the server's work on the sender's core. What a dropped SYN takes is left out."""
    def measure(link):
        with lab.flooding(link, proto="syn", port=80, count=300_000, rate=10**8,
                          **spoofed()) as run:
            run.process.wait()
        return (1e9 * run.seconds / run.sent,)

    links = defended_links(lab, {"dropped": lambda lab, link: drop_at_ingress(
        lab, link.server, "ip protocol tcp"), **DEFENCES})
    for link in links.values():
        tcp_listener(link.server, "0.0.0.0", 80)
    times_ns, = medians(links, measure, rounds=9)
    sender_ns = times_ns.pop("dropped")
    yield "CPU", Compared({name: ns - sender_ns for name, ns in times_ns.items()}, "ns")


def nginx_under_syns(lab):
    def measure(link):
        with lab.flooding(link, proto="syn", port=80, rate=SYNS_A_SECOND, **spoofed()) as flood:
            served = request_pages(link)
        return served[0], flood.sent / flood.seconds

    links = defended_links(lab, DEFENCES)
    with on_core(FLOODED_CORE):
        for link in links.values():
            start_nginx(lab, link, "keepalive_requests 1000000000;")
    rates, flood_rates = medians(links, measure, rounds=9)
    yield "requests", Compared(rates, "/s")
    yield "SYNs sent", Compared(flood_rates, "/s")


def visit(link, source):
    """(whether it was served at the first try, whether it was within 1.5 s)."""
    watch = Stopwatch()
    with link.client.socket(socket.AF_INET, socket.SOCK_STREAM) as browser:
        browser.bind((source, 0))
        browser.settimeout(1.5)
        try:
            browser.connect((link.server_ip[4], 80))
            browser.send(b"GET / HTTP/1.0\r\n\r\n")
            served = browser.recv(12) == b"HTTP/1.1 200" and watch.seconds < 1.5
        except OSError:
            return False, False
        return served and not retransmissions(browser), served


def ask(link, source):
    done = subprocess.run(link.client.command("dig", "+short", "+tries=1", "+time=2", "-b", source,
                                              f"@{link.server_ip[4]}", "a.test"),
                          capture_output=True, text=True, timeout=60)
    return ("192.0.2.1" in done.stdout,)


def serve_web(lab, link):
    start_nginx(lab, link, "")


def serve_container(lab, link):
    bridge = lab.router(link)
    start_nginx(lab, types.SimpleNamespace(server=bridge.client, client=bridge.server,
                                           server_ip=bridge.client_ip), "")
    nft(lab, link.server, f"""table ip nat {{ chain pre {{
        type nat hook prerouting priority dstnat;
        tcp dport 80 dnat to {bridge.client_ip[4]}; }}; }}""")


def serve_dns(lab, link):
    settings = lab.folder / f"{link.server.name}.conf"
    settings.write_text(f"""server:
        interface: {link.server_ip[4]}
        access-control: 0.0.0.0/0 allow
        local-data: "a.test. A 192.0.2.1"
        incoming-num-tcp: 100
        username: ""
        chroot: ""
        pidfile: ""
        use-syslog: no
    """)
    server = lab.enter_context(subprocess.Popen(link.server.command("unbound", "-d", "-c",
                                                                    settings),
                                                stderr=subprocess.DEVNULL))
    lab.callback(server.terminate)
    wait_for(lambda: ask(link, link.client_ip[4])[0], "Unbound to answer")


def new_clients(serve, call, outcomes, **flood):
    """Clients that were never seen, 20 at a time, in a flood of 100 times the cap."""
    def measure(lab, action):
        link = new_link(lab)
        serve(lab, link)
        weir = lab.weir(link.server)
        weir.start(*caps(action))
        clients = CLIENTS if action == "challenge" else CLIENTS[:100]
        with lab.flooding(link, rate=SYNS_A_SECOND, **flood, **spoofed()), \
                concurrent.futures.ThreadPoolExecutor(20) as pool:
            wait_for(lambda: any(rule["limited"]["packets"] for rule in weir.status()["rules"]),
                     "a cap to be spent")
            results = list(pool.map(lambda source: call(link, source), clients))
        return [100 * sum(each) / len(clients) for each in zip(*results)]

    def row(lab):
        shares = {action: measure(lab, action) for action in ("drop", "challenge")}
        for index, outcome in enumerate(outcomes):
            yield outcome, Compared({name: of[index] for name, of in shares.items()}, "%", ".1f")

    return row


VISITS = ("at the first try", "within 1.5 s")
ROWS = {
    "challenges, a forged SYN": cost_of_a_syn,
    "challenges, nginx under forged SYNs": nginx_under_syns,
    "challenges, new clients, SYNs": new_clients(serve_web, visit, VISITS, proto="syn", port=80),
    "challenges, new clients, ACKs": new_clients(serve_web, visit, VISITS, proto="ack", port=80),
    "challenges, new clients, SYNs, DNAT": new_clients(serve_container, visit, VISITS, proto="syn",
                                                       port=80),
    "challenges, new clients, ACKs, DNAT": new_clients(serve_container, visit, VISITS, proto="ack",
                                                       port=80),
    "challenges, new resolvers": new_clients(serve_dns, ask, ["answered"], proto="dns", port=53),
}
