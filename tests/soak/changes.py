"""Live changes that each shut or open one address, and the probes that show that they last."""

import ipaddress
import signal
import time
from collections import namedtuple

from lab.wait import wait_for

import journal
from stage import DENIED, MAX_SOURCES, TUNED, Terms

ADDRESSES_OF_A_KIND = 6
LIST_ENTRIES = 2000

# In a command, {0} is the address and {1} is its number. A round ends with a kind at rest.
Kind = namedtuple("Kind", "first shut open shut_at_first shut_at_rest", defaults=[False, True])
LOCAL = {
    "bans": Kind("10.102.0.1", "ban {0} --for 1d", "unban {0}"),
    "allows": Kind(DENIED.replace("0/24", "1"), "unallow {0}", "allow {0}", shut_at_first=True,
                   shut_at_rest=False),
    "overrides": Kind("10.103.0.1", "set probed rate=0 --source {0}", "unset probed --source {0}"),
    "rules": Kind("10.104.0.1", "add shut-{1} from={0} rate=0", "unset shut-{1}",
                  shut_at_rest=False),
}
FLEET = {"fleet bans": Kind("10.105.0.1", "ban {0} --fleet", "unban {0} --fleet")}
LISTED = [f"10.106.0.{number + 1}" for number in range(ADDRESSES_OF_A_KIND)]


def shut_among(site, addresses):
    with site.probing:
        return set(addresses) - set(site.probe.through(*addresses))


class Switches:
    """`shut` has, by address, what the last acknowledged change made it; None after a failure."""

    def __init__(self, kinds):
        self.kinds = {str(ipaddress.ip_address(kind.first) + number): (name, kind, number)
                      for name, kind in kinds.items() for number in range(ADDRESSES_OF_A_KIND)}
        self.shut = {address: kind.shut_at_first for address, (_, kind, _) in self.kinds.items()}

    def flip(self, site, address):
        """Returns the name of the change's kind if it was acknowledged."""
        name, kind, number = self.kinds[address]
        was_shut = self.shut[address]
        if was_shut is None:
            was_shut = bool(shut_among(site, [address]))
        words = (kind.open if was_shut else kind.shut).format(address, number).split()
        self.shut[address] = None
        if not site.attempt(*words):
            return None
        self.shut[address] = not was_shut
        return name

    def reset(self, site):
        for address, (_, kind, _) in self.kinds.items():
            wait_for(lambda: self.shut[address] == kind.shut_at_rest or self.flip(site, address)
                     and self.shut[address] == kind.shut_at_rest,
                     f"{site.name} to acknowledge a change of {address}", timeout_s=60)

    def lost(self, site):
        """The addresses that the kernel does not treat as it was told to."""
        shut = shut_among(site, self.shut)
        return [address for address, wanted in self.shut.items()
                if wanted not in (None, address in shut)]


class Changer:
    """Makes one host's own changes, one at a time."""

    def __init__(self, site):
        self.site, self.switches, self.listed = site, Switches(LOCAL), set()

    def step(self, chance):
        change = chance.choices([self.flip, self.retune, self.reload], [6, 3, 1])[0]
        done = change(chance)
        if not done:
            # The next controller decides what becomes of a change that was cut short.
            self.site.wait_for_controller()
        self.check()
        return done

    def check(self):
        lost = self.switches.lost(self.site)
        assert not lost, f"{self.site.name} lost the last change of {lost}"
        assert shut_among(self.site, LISTED) == self.listed, f"{self.site.name} lost its list"

    def flip(self, chance):
        return self.switches.flip(self.site, chance.choice(list(self.switches.shut)))

    def retune(self, chance):
        """Repeats its command until that is acknowledged, and then moves the rule's bound."""
        site, old = self.site, self.site.tuning
        key, value = chance.choice([("rate", chance.randint(30, 40)),
                                    ("burst", chance.randint(20, 40)),
                                    ("max-sources", MAX_SOURCES << chance.randrange(4))])
        new = old._replace(**{key: value}) if key in old._fields else old
        site.tuning, start_s = None, time.monotonic()
        # A key keeps what it has used, so a larger burst gives it the difference. A change that
        # is cut short may have been in force and gone back.
        given = max(new.burst - old.burst, 0)
        while not site.attempt("set", TUNED.name, f"{key}={value}{'/s' * (key == 'rate')}"):
            given += abs(new.burst - old.burst)
            site.wait_for_controller()
        end_s = time.monotonic()
        given += max(old.rate, new.rate) * (end_s - start_s)
        site.tuning = Terms(new.rate, new.burst, end_s, old.granted(start_s) + given)
        return "limits"

    def reload(self, chance):
        self.listed = set(chance.sample(LISTED, len(LISTED) // 2))
        filling = (f"10.{chance.randint(128, 191)}.{chance.randrange(256)}.{chance.randrange(256)}"
                   for _ in range(LIST_ENTRIES))
        draft = self.site.list_file.with_suffix(".new")
        draft.write_text("\n".join([*self.listed, *filling, ""]))
        draft.rename(self.site.list_file)
        with self.site.replacing:
            journal.note(self.site.name, "is to reload, and then deny", *sorted(self.listed))
            self.site.weir.process.send_signal(signal.SIGHUP)
        wait_for(lambda: shut_among(self.site, LISTED) == self.listed,
                 f"{self.site.name} to read its list", timeout_s=60)
        return "list reloads"

    def settle(self, chance):
        """Comes back to one state, so that what the host holds can be compared between rounds."""
        self.check()
        self.site.attempt("set", TUNED.name, f"max-sources={MAX_SOURCES}")
        self.switches.reset(self.site)
        self.reload(chance)
        self.check()


class FleetChanger:
    """Changes all hosts from any of them."""

    def __init__(self, sites):
        self.sites, self.switches = sites, Switches(FLEET)

    def step(self, chance):
        address = chance.choice(list(self.switches.shut))
        done = self.switches.flip(chance.choice(self.sites), address)
        self.check()
        return done

    def settle(self):
        self.check()
        self.switches.reset(self.sites[0])
        self.check()

    def check(self):
        for site in self.sites:
            wait_for(lambda: not self.switches.lost(site),
                     f"{site.name} to have the fleet's changes: {self.switches.shut}", timeout_s=60)
