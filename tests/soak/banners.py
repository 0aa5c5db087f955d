"""Programs that ban through the socket of `ban-group`, and checks of what is then in force."""

import contextlib
import itertools
import json
import socket

from lab.ban_socket import addresses, pipeline

import journal
from changes import shut_among

NAMES = "shop", "mail"
POOL = addresses("10.107.0.1", 300)
REQUESTS_A_STEP, PROBES_A_STEP, BRIEF_BANS_A_STEP = 150, 30, 20
# Long, so that the journal of bans fills and is written afresh every two minutes or so.
REASON = "scraper " * 30


def _request(address, name, is_ban):
    request = {"command": "ban" if is_ban else "unban", "prefixes": [address], "by": name}
    return {**request, "for": "1d", "reason": REASON} if is_ban else request


class Banner:
    """`banned` has the (address, name) of each ban that was acknowledged and not lifted since."""

    def __init__(self, site):
        self.site, self.banned = site, set()
        self.firsts_of_brief = itertools.cycle(addresses("10.108.0.0", 2048, step=32))

    def step(self, chance):
        flipped = chance.sample(list(itertools.product(POOL, NAMES)), REQUESTS_A_STEP)
        # Nobody lifts these, so only their ends keep the controller from growing.
        brief = {"command": "ban", "by": "brief", "for": "1s",
                 "prefixes": addresses(next(self.firsts_of_brief), BRIEF_BANS_A_STEP)}
        requests = [*(_request(*ban, ban not in self.banned) for ban in flipped), brief]
        lives = self.site.lives
        answers = self._send(requests)
        journal.note(self.site.name, f"answers {len(answers)} of {len(requests)} on the ban socket")
        assert len(answers) == len(requests) or self.site.was_killed_since(lives), \
            f"{self.site.name} closed its ban socket after {len(answers)} answers"
        for answer in answers:
            assert list(answer.get("result", ())) == ["changes"], f"{self.site.name}: {answer}"
        self.banned ^= set(flipped[:len(answers)])
        self.check(chance.sample(POOL, PROBES_A_STEP), unanswered=set(flipped[len(answers):]))
        return "batches on the ban socket" if len(answers) == len(requests) else "batches cut short"

    def _send(self, requests):
        """The answers that came before the connection ended. All of them fit in its buffer."""
        answers = []
        with socket.socket(socket.AF_UNIX) as connection, \
                contextlib.suppress(ConnectionError, FileNotFoundError):
            connection.settimeout(60)
            connection.connect(str(self.site.weir.ban_socket))
            connection.sendall("".join(json.dumps(each) + "\n" for each in requests).encode())
            connection.shutdown(socket.SHUT_WR)
            for line in connection.makefile():
                if line.endswith("\n"):
                    answers.append(json.loads(line))
        return answers

    def check(self, probed, unanswered=frozenset()):
        """A request that got no answer may have been carried out or not."""
        site = self.site
        with site.replacing:
            pages = pipeline(site.weir, [{"command": "bans", "by": name} for name in NAMES])
        listed = {(ban["prefix"], ban["by"]) for page in pages for ban in page["result"]["bans"]}
        wrong = (listed ^ self.banned) - unanswered
        assert not wrong, f"{site.name} lost the last change of the bans {sorted(wrong)}"
        self.banned = listed
        wrong = shut_among(site, probed) ^ {address for address, _ in listed if address in probed}
        assert not wrong, f"the kernel of {site.name} and its list of bans differ on {wrong}"

    def settle(self):
        self.check(POOL)
