"""What goes wrong around weir. Each step takes a random.Random, and returns what to count it as."""

import signal
import time

from lab.fleet import LEASE_S
from lab.wait import wait_for

from stage import SECOND_FLOOD, Floods


def kill(site, chance):
    weir = site.weir
    with site.replacing:
        site.lives += 1
        assert weir.stop(signal.SIGKILL) == -signal.SIGKILL, "the controller had ended"
        if chance.random() < 0.3:
            weir.spawn("-c", weir.policy_file)
            time.sleep(chance.uniform(0, 0.3))
            assert weir.stop(signal.SIGKILL) == -signal.SIGKILL, "the controller did not start"
        weir.run("-c", weir.policy_file)
        site.lives += 1
    return "kills"


def flap(site, chance):
    site.server.ip("link set eth0 down")
    time.sleep(chance.uniform(0, 0.3))
    site.server.ip("link set eth0 up", "link show eth0")
    return "link flaps"


def restart_redis(redis, chance):
    redis.kill()
    time.sleep(chance.choice([0, 0.5, LEASE_S + 1]))
    redis.start()
    return "Redis restarts"


class Remaker:
    """Floods eth1 only while weir is on it, since a new interface has nothing at first."""

    def __init__(self, lab, site):
        self.lab, self.site, self.floods = lab, site, Floods(lab, site.second, [SECOND_FLOOD])

    def step(self, _):
        site = self.site
        self.floods.stop()
        site.server.ip("link delete eth1")
        self.floods.link = self.lab.link(site.server, site.client, number=1)
        wait_for(lambda: site.server.xdp_program("eth1"), f"weir on the new eth1 of {site.name}",
                 timeout_s=60)
        self.floods.renew()
        return "new interfaces"
