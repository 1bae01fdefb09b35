"""Rego policies, evaluated by regorus. Importing this fails without the extra `rego`."""

from remit.pdp.policy.rego.adapter import compile_policy

__all__ = ["compile_policy"]
