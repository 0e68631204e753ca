import contextlib

import pytest

from .scene import Pipes, Scene


@pytest.fixture
def pipes():
    with Pipes() as made:
        yield made


@pytest.fixture
def scene(servers):
    return Scene(servers)


@pytest.fixture
def watch(daemon):
    """`picket attach --cgroup` on the shared daemon, until the test ends."""
    with contextlib.ExitStack() as stack:

        def attach(cgroup, *options):
            daemon.cli("attach", "--cgroup", cgroup, *options, check=True)
            stack.callback(daemon.cli, "unwatch", cgroup, check=True)

        yield attach
