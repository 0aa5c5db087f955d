"""A Redis, and hosts that share it."""

import time

import pytest

from lab.fleet import Fleet
from lab.redis import Redis
from lab.wait import wait_for

from .scripted import Script

DAY_S = 86400


@pytest.fixture
def redis(lab):
    """A running Redis on a Unix socket, which every test host can reach."""
    return Redis(lab)


@pytest.fixture
def script(lab, redis):
    return Script(lab, redis)


@pytest.fixture
def make_fleet(lab, redis, weir_binary):
    """Makes that many hosts for `redis`, and starts no controller."""
    return lambda hosts: Fleet(lab, redis.url, hosts)


@pytest.fixture
def not_at_midnight():
    """Keeps a test within one window of a day."""
    wait_for(lambda: time.time() % DAY_S < DAY_S - 60, "the next day", timeout_s=70)
