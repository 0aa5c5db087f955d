"""What adaptive caps and incidents cost the controller."""

from lab.flood import SPOOFED
from lab.wait import wait_for
from live_operation import UNPACED, start, usage

CAP = {"per": "total", "rate": "20000/s", "adaptive": True}


def adaptive(lab):
    link, weir = start(lab, CAP)
    with lab.flooding(link, rate=10_000, **SPOOFED):
        wait_for(lambda: weir.rule()["adaptive"]["learnt"] > 1000, "a baseline", timeout_s=30)
        yield "traffic under the cap", usage(weir.process.pid)
    with lab.flooding(link, rate=UNPACED, proto="syn", **SPOOFED):
        yield "a flood", usage(weir.process.pid)
    with lab.flooding(link, rate=UNPACED, **SPOOFED):
        yield "a flood that copies the usual traffic", usage(weir.process.pid)


ROWS = {"adaptive controller": adaptive}
