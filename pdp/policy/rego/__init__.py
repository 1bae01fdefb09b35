"""Rego policies, evaluated by regorus. Importing this fails without the extra `rego`."""

from remit.pdp.policy.rego.adapter import RegoPolicy

compile_policy = RegoPolicy
