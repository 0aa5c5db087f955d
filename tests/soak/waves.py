"""Floods that come and go, through which real clients must get in."""

import itertools
import time

from lab.flood import SPOOFED
from lab.peers import connects, tcp_listener
from lab.wait import wait_for

import journal
from stage import ADAPTIVE, CHALLENGED_PORT, STRANGERS_PORT, WAVES

CALLS = 3
STRANGERS = [f"203.0.113.{number}" for number in range(1, 21)]


def _counter(site, rule, name):
    with site.replacing:
        return site.weir.rule(rule)[name]


class Challenged:
    """Forges 40 times the rule's rate of SYNs, so a plain cap would let few calls through."""

    def __init__(self, lab, site):
        self.lab, self.site = lab, site
        self.listener = tcp_listener(site.server, site.probe.link.server_ip[4], CHALLENGED_PORT)

    def step(self, _):
        site = self.site
        challenged = _counter(site, "syns", "challenged")
        journal.note(site.name, "gets a wave of forged SYNs")
        with self.lab.flooding(site.probe.link, proto="syn", port=CHALLENGED_PORT, rate=800,
                               **SPOOFED):
            wait_for(lambda: _counter(site, "syns", "challenged") > challenged,
                     f"{site.name} to challenge", timeout_s=30)
            for _ in range(CALLS):
                assert connects(site.client, self.listener.getsockname(), patience_s=10), \
                    f"rule syns, {site.name}: a real client did not get in"
                self.listener.accept()[0].close()
        return "challenged waves"


class Signed:
    """Each wave differs from the last in its port and sources, and so needs a new signature."""

    def __init__(self, lab, site):
        self.lab, self.site, self.waves = lab, site, itertools.cycle(WAVES)

    def step(self, _):
        site, wave = self.site, next(self.waves)
        before = _counter(site, ADAPTIVE.name, "by_signature")
        journal.note(site.name, "gets a wave from", wave["from"])
        with self.lab.flooding(site.probe.link, **wave):
            wait_for(lambda: _counter(site, ADAPTIVE.name, "by_signature") > before,
                     f"{site.name} to find a signature", timeout_s=25)
            wait_for(self._strangers_pass, f"all strangers to reach {site.name}", timeout_s=25)
        return "waves with a signature"

    def _strangers_pass(self):
        # Trying again at once would put the strangers themselves over the cap.
        time.sleep(2 * len(STRANGERS) / ADAPTIVE.rate)
        with self.site.probing:
            return self.site.probe.through(*STRANGERS, port=STRANGERS_PORT) == STRANGERS
