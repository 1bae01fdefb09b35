"""XACML 3.0 policies, evaluated by Remit itself."""

from remit.pdp.policy.xacml.adapter import XacmlPolicy

compile_policy = XacmlPolicy
