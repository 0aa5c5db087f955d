"""Sees in Redis when each host syncs, since one that outstays its lease may add its share."""

import collections
import contextlib
import math
import re
import time

from lab.fleet import LEASE_S

MEMBERS = "{weir}:v1:members"
# In MessagePack: a name of one letter, and the start of the JSON text after it.
NAME = re.compile(rb"\xa1([a-z])[\xd9\xda].{1,2}\{", re.DOTALL)
# Redis is looked at only now and then, and a share takes a few syncs to come back.
MARGIN_S, RETURN_S = 0.3, 1


class Leases:
    def __init__(self, redis, sites):
        self.redis, self.names = redis, [site.name for site in sites]
        self.server, self.claims, self.heard_s = None, set(), {}
        self.doubt_ends_s, self.longest_s, self.lapses = -math.inf, 0, 0
        self.looks = collections.Counter()

    def _look(self, now_s):
        """A new Redis gives every host one lease to come back."""
        server = self.redis.process
        claims = set(self.redis.command("HVALS", MEMBERS))
        if server is not self.server or not claims:
            self.server, self.heard_s = server, dict.fromkeys(self.names, now_s)
        for claim in claims - self.claims:
            if name := NAME.search(claim.encode(errors="surrogateescape")):
                self.heard_s[name[1].decode()] = now_s
        self.claims = claims
        return now_s - min(self.heard_s.values())

    def are_doubtful(self):
        now_s, silent_s = time.monotonic(), 0
        was_doubtful = now_s < self.doubt_ends_s
        with contextlib.suppress(OSError):
            silent_s = self._look(now_s)
        self.longest_s = max(self.longest_s, silent_s)
        if silent_s > LEASE_S - MARGIN_S:
            self.lapses += not was_doubtful
            self.doubt_ends_s = now_s + RETURN_S
        # Shares stay as they are for as long as Redis is away.
        elif was_doubtful and (not self.claims or self.redis.process.poll() is not None):
            self.doubt_ends_s = now_s + RETURN_S + LEASE_S
        self.looks[now_s < self.doubt_ends_s] += 1
        return now_s < self.doubt_ends_s

    def summary(self):
        suspended = self.looks[True] / self.looks.total()
        assert suspended < 0.5, "hosts were out of the fleet for most of the time"
        yield (f"The longest that Redis did not hear a host was {self.longest_s:.1f} s. A lease "
               f"neared its end {self.lapses} times,")
        yield f"which suspended the fleet's bound for {suspended:.1%} of the run."
