"""XACML 3.0 policies, evaluated by Remit itself."""

from remit.pdp.policy.xacml.adapter import compile_policy

__all__ = ["compile_policy"]
