"""Runs and replays the policies in examples/, from where they lie."""

import os

import pytest

from lab.peers import introduce
from replay.conftest import Replay

from .support import policy_of


class RecipeReplay(Replay):
    """Takes a recipe's name in place of a policy."""

    def command(self, recipe, capture, *options):
        return [str(self.binary), "replay", "-c", str(policy_of(recipe)), str(capture), *options]


@pytest.fixture
def replay(weir_binary, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("loading a BPF program needs root")
    return RecipeReplay(weir_binary, tmp_path)


@pytest.fixture
def link(lab):
    made = lab.link()
    introduce(made)
    return made
