"""A Redis, and hosts that share it."""

import pytest

from lab.fleet import Fleet
from lab.redis import Redis


@pytest.fixture
def redis(lab):
    """A running Redis on a Unix socket, which every test host can reach."""
    return Redis(lab)


@pytest.fixture
def make_fleet(lab, redis, weir_binary):
    """Makes that many hosts for `redis`, and starts no controller."""
    return lambda hosts: Fleet(lab, redis.url, hosts)
