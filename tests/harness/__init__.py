"""What end-to-end tests import. The fixtures are in tests/e2e/conftest.py."""

from .events import Event, Events
from .picket import Picket, Running, new_log, policy_file
from .place import BIN, ENGINE, IN_GUEST, PICKET, PLACE, REPO, shared_path
from .users import ROOT, Result, User
from .waiting import LIMIT, wait_for

__all__ = [
    "BIN",
    "ENGINE",
    "IN_GUEST",
    "LIMIT",
    "PICKET",
    "PLACE",
    "REPO",
    "ROOT",
    "Event",
    "Events",
    "Picket",
    "Result",
    "Running",
    "User",
    "new_log",
    "policy_file",
    "shared_path",
    "wait_for",
]
