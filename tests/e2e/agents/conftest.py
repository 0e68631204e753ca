import contextlib
import functools

import pytest
from harness import LIMIT

from .clients import CLIENTS, INSTALLED
from .model import Model


@pytest.fixture
def model():
    with contextlib.closing(Model()) as stand_in:
        yield stand_in


@pytest.fixture
def client(request, user, model):
    """The agent that the test is parametrised with: see `each()`."""
    if not (INSTALLED / "agents.txt").exists():
        pytest.skip("micromamba is absent, so the agents are not installed")
    return CLIENTS[request.param](user, model)


@pytest.fixture
def run_agent(daemon, user, client):
    """A plain `picket run` in the client's project, by its user, through the daemon."""
    return functools.partial(daemon.run, caller=user, input="", timeout=3 * LIMIT, **client.place)
