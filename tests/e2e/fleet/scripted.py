"""Hosts that exist only as requests to the real sync script, in a real Redis."""

import json
import random
import re
import socket
from pathlib import Path

from lab.redis import RedisError, _read_reply

SOURCES = Path(__file__).resolve().parents[3] / "user" / "fleet"
WHOLE = 2**30
LEASE_MS = 3000
STEP_MS = 100


class Script:
    """With `own_clock`, the time is `now_ms`, and Redis's clock is `wrong_ms` ahead of that."""

    def __init__(self, lab, redis, own_clock=True):
        names = re.findall(r'LUA_FILE\("(.*?)"\)', (SOURCES / "sync.c").read_text())
        texts = {name: (SOURCES / "lua" / name).read_text() for name in names}
        if own_clock:
            texts["clock.lua"] = "return sync(tonumber(ARGV[3]))"
        self.digest = redis.command("SCRIPT", "LOAD", "".join(texts.values()))
        self.now_ms, self.wrong_ms = 1_800_000_000_000, 0
        self._socket = lab.enter_context(socket.socket(socket.AF_UNIX))
        self._socket.connect(str(redis.socket))
        self._replies = lab.enter_context(self._socket.makefile("rb"))

    def run(self, request):
        keys, *arguments = request
        words = map(str, ["EVALSHA", self.digest, len(keys), *keys, *arguments,
                          self.now_ms + self.wrong_ms])
        lines = [f"${len(word)}\r\n{word}\r\n" for word in words]
        self._socket.sendall(f"*{len(lines)}\r\n{''.join(lines)}".encode())
        return json.loads(_read_reply(self._replies)[0])


class Host:
    """Has one rule. `demand` is in packets a second."""

    KIND, KEYS = None, ["allocations"]

    def __init__(self, name, count, period_ms=1000, burst=None, weight=1, demand=0):
        self.name, self.weight, self.demand = name, weight, demand
        self.count, self.period_ms, self.burst = count, period_ms, burst or count
        self.sequence = self.epoch = 0
        self.answer = self.heard_ms = None

    def request(self, leaving=False, now_ms=None):
        """With `now_ms`, it says what it makes the fleet's time."""
        self.sequence += 1
        limit = f"{self.count} in {self.period_ms} ms, burst {self.burst}"
        terms = {"class": self.KIND, "count": self.count, "period_ns": f"{self.period_ms}000000",
                 "burst": self.burst, "digest": limit, "text": limit}
        rule = {"name": "r", "kind": self.KIND, "key": 2, "epoch": self.epoch, "packet": 1,
                "demand": self.demand, **self.report(terms)}
        request = {"id": self.name, "name": self.name, "weight": self.weight, "leaving": leaving,
                   "sequence": self.sequence, "rules": [rule]}
        if now_ms and self.heard_ms:
            request["clock"] = {"origin": self.answer["origin"],
                                "time_ms": self.answer["time_ms"] + now_ms - self.heard_ms}
        return ["members", *self.KEYS], json.dumps(request), json.dumps({"r": terms})

    def hear(self, answer):
        self.answer, self.rule = answer, answer["rules"][0]
        self.epoch = self.rule.get("epoch", 0)
        self.take(self.rule)

    def sync(self, script, leaving=False):
        self.hear(script.run(self.request(leaving, script.now_ms)))
        self.heard_ms = script.now_ms
        return self.rule


class TotalHost(Host):
    """`share` and `tokens` are in parts of the whole."""

    KIND = "total"
    share = tokens = released = 0

    def report(self, _):
        released, self.released = self.released, 0
        return {"held": self.share, "released": released}

    def take(self, rule):
        self.share = rule["share"]
        self.tokens += rule["credit"]
        self.released = max(self.tokens - self.share, 0)
        self.tokens -= self.released


class QuotaHost(Host):
    KIND = "quota"
    window = allowance = next_allowance = used = carried = carried_epoch = life = shift_ms = 0

    def report(self, terms):
        return {"id": f"{self.name}.{self.life}", "period_ns": terms["period_ns"],
                **{key: getattr(self, key) for key in
                   ("window", "allowance", "next_allowance", "used", "carried", "carried_epoch",
                    "shift_ms")}}

    def enter(self, window):
        if window != self.window:
            self.allowance = self.next_allowance if window == self.window + 1 else 0
            self.window, self.next_allowance, self.used, self.carried = window, 0, 0, 0

    def take(self, rule):
        self.shift_ms = rule["shift_ms"]
        if self.window == rule["window"] + 1:
            self.allowance = rule["next_allowance"]
        else:
            self.enter(rule["window"])
            self.allowance, self.next_allowance = rule["allowance"], rule["next_allowance"]

    def spend(self, now_ms, packets):
        """Returns how many of them pass."""
        self.enter(now_ms // self.period_ms)
        passed = max(min(packets, self.allowance - self.used), 0)
        self.used += passed
        return passed

    def reboot(self):
        self.carried, self.carried_epoch = self.carried + self.used, self.epoch
        self.life += 1
        self.allowance = self.next_allowance = self.used = self.epoch = self.shift_ms = 0
        self.heard_ms = None


class CountShareHost(Host):
    """Has a sliding log: `ends` has when each packet that passed runs out."""

    KIND = "portion"
    allowance = want = now_ms = 0
    ends = ()

    def used(self, after_ms=0):
        return sum(end > self.now_ms + after_ms for end in self.ends)

    def report(self, _):
        step_ms = self.period_ms / 8
        return {"id": self.name, "allowance": self.allowance, "used": self.used(),
                "want": self.want, "step_ms": step_ms,
                "fading": [self.used(step * step_ms) for step in range(8)]}

    def take(self, rule):
        self.allowance = rule["allowance"]

    def spend(self, now_ms, packets):
        self.now_ms = now_ms
        passed = max(min(packets, self.allowance - self.used()), 0)
        self.ends = [end for end in self.ends if end > now_ms] + [now_ms + self.period_ms] * passed


class SourcesHost(Host):
    """`usage` has what each heavy key has used since the last sync."""

    KIND, KEYS = "sources", ["debts", "expiries"]
    meter, usage = "bucket", {}

    def report(self, _):
        usage, self.usage = self.usage, dict.fromkeys(self.usage, 0)
        return {"meter": self.meter, "span_ms": 100, "slots": 10, "warm_up_ms": 2000,
                "keys": [[key, used, self.count, self.period_ms, self.burst]
                         for key, used in usage.items()]}

    def take(self, rule):
        self.debts = dict(zip(self.usage, rule.get("debts", []), strict=True))


def settle(script, hosts, rounds=8):
    for _ in range(rounds):
        script.now_ms += STEP_MS
        for host in hosts:
            host.sync(script)


class Network:
    """Loses, repeats and delays messages. A host has one request under way, as a controller has."""

    def __init__(self, script, seed):
        self.script, self.random = script, random.Random(seed)
        self.strays, self.replies, self.leases = [], {}, {}

    def deliver(self, request):
        try:
            return self.script.run(request)
        except RedisError as error:
            assert "came twice, or after a later one" in str(error)

    def step(self, host):
        if host in self.replies:
            answer, self.leases[host] = self.replies.pop(host)
            host.hear(answer)
            return
        request, fate = host.request(), self.random.random()
        if fate < 0.1:
            self.strays.append(request)
        if self.strays and self.random.random() < 0.1:
            self.deliver(self.strays.pop(self.random.randrange(len(self.strays))))
        answer = self.deliver(request) if fate > 0.05 else None
        if answer and fate < 0.9:
            self.replies[host] = answer, self.script.now_ms + LEASE_MS
            if self.random.random() < 0.8:
                self.step(host)

    def is_leased(self, host):
        return self.leases.get(host, 0) > self.script.now_ms


def max_min(hosts, limit):
    """What each host should get through, found by bisection and so not as the script finds it."""
    low, high = 0, limit
    for _ in range(60):
        level = (low + high) / 2
        fair = [min(host.demand, level * host.weight) for host in hosts]
        low, high = (level, high) if sum(fair) < limit else (low, level)
    return fair
