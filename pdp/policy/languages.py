"""Compile a policy in whichever language it is written."""

from importlib import import_module

from remit.pdp.config.model import Policy
from remit.pdp.policy.cedar.compiler import compile_cedar
from remit.pdp.policy.cedar.tree import CedarRule
from remit.pdp.policy.engine import CompiledPolicy
from remit.pdp.policy.json_rules import compile_json
from remit.pdp.policy.request import PolicyError

MAX_SOURCE_LENGTH = 1_000_000


def known_homes(*homes: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(home for home in homes if home and home.startswith("/")))


def compile_policy(
    policy: Policy, homes: tuple[str, ...]
) -> tuple[CedarRule, ...] | CompiledPolicy:
    """Cedar and JSON become rules, which are sliced together. Other languages answer alone."""
    if len(policy.source) > MAX_SOURCE_LENGTH:
        raise PolicyError(f"the policy is over {MAX_SOURCE_LENGTH:,} characters long: split it")
    if policy.language == "cedar":
        return compile_cedar(policy.name, policy.cedar, homes)
    if policy.language == "json":
        return compile_json(policy.name, policy.json, homes)
    try:
        language = import_module(f"remit.pdp.policy.{policy.language}")
        compiled: CompiledPolicy = language.compile_policy(policy, next(iter(homes), None))
    except ImportError:
        extra = f"remit-gateway[{policy.language}]"
        raise PolicyError(f"its engine is not installed: `pip install '{extra}'`") from None
    return compiled
