"""Sees in Redis when each host syncs, since one that outstays its lease may add its share."""

import collections
import json
import time

from lab.fleet import LEASE_S

import journal
from stage import SHARED

LEDGER, POOL = f"{{weir}}:v1:total:{SHARED.name}:packets", "*"
READ_AS_JSON = """
local fields, records = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #fields, 2 do records[fields[i]] = cmsgpack.unpack(fields[i + 1]) end
return cjson.encode(records)"""
EXPIRES_MS, FROZEN_UNTIL_MS = 0, 1  # in a host's claim, and in the pool
# After a lapse each host must report its share, get a smaller one, and report that. Syncs in the
# lease after a loss of Redis's data do not count, since shares stand still then.
SYNCS_TO_RETURN = 5


class Leases:
    """Redis is looked at only now and then, so this errs to one side: no lapse goes unseen."""

    def __init__(self, redis):
        self.redis, self.looked_s = redis, time.monotonic()
        self.ledger = self._read()
        hosts = self.ledger.keys() - {POOL}
        # The earliest that Redis can have last heard each host.
        self.heard_s = dict.fromkeys(hosts, self.looked_s)
        self.syncs_owed = dict.fromkeys(hosts, 0)
        self.longest_s, self.lapses, self.looks = 0, 0, collections.Counter()

    def _read(self):
        try:
            return json.loads(self.redis.command("EVAL", READ_AS_JSON, 1, LEDGER)) or {}
        except (ConnectionError, FileNotFoundError):
            return {}

    def _look(self):
        """Returns the longest that a host can have been silent since the last look."""
        before_s, ledger = time.monotonic(), self._read()
        silent_s = time.monotonic() - min(self.heard_s.values())
        for host in self.heard_s:
            if not ledger:
                # No share moves while Redis is away, or for a lease after it is back.
                self.heard_s[host] = before_s
            elif host in ledger and ledger[host] != self.ledger.get(host):
                self.heard_s[host] = self.looked_s
                synced_ms = ledger[host][EXPIRES_MS] - 1000 * LEASE_S
                self.syncs_owed[host] -= synced_ms >= ledger[POOL][FROZEN_UNTIL_MS]
        self.ledger, self.looked_s = ledger, before_s
        return silent_s

    @property
    def hold(self):
        return max(self.syncs_owed.values()) <= 0

    def are_doubtful(self):
        was_doubtful, silent_s = not self.hold, self._look()
        self.longest_s = max(self.longest_s, silent_s)
        if silent_s >= LEASE_S:
            self.syncs_owed = dict.fromkeys(self.heard_s, SYNCS_TO_RETURN)
        is_doubtful = not self.hold
        if is_doubtful != was_doubtful:
            self.lapses += is_doubtful
            journal.note("a lease may have ended" if is_doubtful else "all leases hold again")
        self.looks[is_doubtful] += 1
        return is_doubtful

    def summary(self):
        widened = self.looks[True] / self.looks.total()
        yield (f"The longest that Redis was not seen to hear a host was {self.longest_s:.1f} s. A "
               f"lease may have ended {self.lapses} times,")
        yield f"which widened the fleet's bound for {widened:.1%} of the run."
