"""What goes wrong around weir. Each step takes a random.Random, and returns what to count it as."""

import signal
import time

from lab.fleet import LEASE_S
from lab.wait import wait_for

import journal
from stage import SECOND_FLOOD, Floods


def kill(site, chance):
    weir = site.weir
    with site.replacing:
        site.lives += 1
        journal.note(site.name, "is killed")
        assert weir.stop(signal.SIGKILL) == -signal.SIGKILL, "the controller had ended"
        if chance.random() < 0.3:
            weir.spawn("-c", weir.policy_file)
            time.sleep(chance.uniform(0, 0.3))
            assert weir.stop(signal.SIGKILL) == -signal.SIGKILL, "the controller did not start"
        weir.run("-c", weir.policy_file)
        journal.note(site.name, "has a new controller")
        site.lives += 1
    return "kills"


def flap(site, chance):
    journal.note(site.name, "loses eth0")
    site.server.ip("link set eth0 down")
    time.sleep(chance.uniform(0, 0.3))
    site.server.ip("link set eth0 up", "link show eth0")
    journal.note(site.name, "has eth0 again")
    return "link flaps"


def restart_redis(redis, chance):
    journal.note("Redis is killed")
    redis.kill()
    time.sleep(chance.choice([0, 0.5, LEASE_S + 1]))
    redis.start()
    journal.note("Redis is back, empty")
    return "Redis restarts"


class Remaker:
    """Floods eth1 only while weir is on it, since a new interface has nothing at first."""

    def __init__(self, lab, site):
        self.lab, self.site, self.floods = lab, site, Floods(lab, site.second, [SECOND_FLOOD])

    def step(self, _):
        site = self.site
        self.floods.stop()
        journal.note(site.name, "gets a new eth1")
        site.server.ip("link delete eth1")
        self.floods.link = self.lab.link(site.server, site.client, number=1)
        wait_for(lambda: site.server.xdp_program("eth1"), f"weir on the new eth1 of {site.name}",
                 timeout_s=60)
        self.floods.renew()
        return "new interfaces"
