"""How soon the bans of fail2ban and CrowdSec are in force."""

from lab.ban_socket import addresses
from lab.banners import CrowdSec
from lab.peers import introduce
from lab.wait import Stopwatch, wait_for
from recipes.shop import BOT_RATE, Shop

BOTS, SHOPPERS, DECISIONS = 200, 50, 30_000


def http_flood(lab):
    link = lab.link()
    introduce(link)
    weir = lab.weir(link.server)
    shop = Shop(lab, link, weir, BOTS, SHOPPERS)
    seconds, refused = shop.flood()
    yield f"{BOTS} bots at {BOT_RATE} requests/s, until all are banned", f"{seconds:.1f} s"
    banned = len(weir.banned().keys() & shop.shoppers)
    yield f"{SHOPPERS} shoppers", f"{banned} banned, {refused} requests refused"


def first_pull(lab):
    weir = lab.weir(lab.link().server)
    weir.start(ban_group="root")
    crowdsec = CrowdSec(lab, weir)
    values = addresses("100.64.0.0", DECISIONS, 2)
    for first in range(0, DECISIONS, 5000):
        crowdsec.decide(*({"value": value, "duration": f"{3600 + number}s"}
                          for number, value in enumerate(values[first:first + 5000], first)))
    watch = Stopwatch()
    crowdsec.start_bouncer()
    wait_for(lambda: weir.status()["bans"] == DECISIONS, "every ban", timeout_s=120)
    yield f"first pull of {DECISIONS:,} decisions, no two alike", f"{watch.seconds:.1f} s"


ROWS = {"fail2ban": http_flood, "crowdsec": first_pull}
