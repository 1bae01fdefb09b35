"""Remit's SDK, installed alone. Where the gateway is installed too, its package hides this file."""

import sys

from remit_sdk import dpop
from remit_sdk.client import Decision
from remit_sdk.errors import RemitError, Unreachable
from remit_sdk.session import Denied, Session

__all__ = ["Decision", "Denied", "RemitError", "Session", "Unreachable"]

sys.modules["remit.dpop"] = dpop
