"""Plain words for Remit's scales and codes, with the tone that each is shown in."""

from urllib.parse import quote

from remit.catalog.tiers import ActionTier, TrustTier

TIERS = {
    ActionTier.REASONING: ("Touches nothing", "plain"),
    ActionTier.READ_ONLY: ("Reads", "plain"),
    ActionTier.INTERNAL_MODIFY: ("Makes changes", "odd"),
    ActionTier.EXTERNAL_COMMS: ("Sends outside", "warn"),
    ActionTier.DESTRUCTIVE: ("Destructive", "bad"),
}
TIER_NAMES = {tier.name: words for tier, (words, _) in TIERS.items()}
TIER_CHOICES = {tier.name: f"{words} ({tier})" for tier, (words, _) in TIERS.items()}
TRUST_CHOICES = {trust.name: trust.name.replace("_", " ").capitalize() for trust in TrustTier}
THRESHOLDS = {
    "REASONING": "Before every call",
    "READ_ONLY": "Before reading, or more",
    "INTERNAL_MODIFY": "Before making changes, or more",
    "EXTERNAL_COMMS": "Before sending outside or destroying",
    "DESTRUCTIVE": "Before destroying",
    "never": "Only when a policy says so",
}
ROUTINE = {
    "workspace": "Change and delete files in the project, when that can be undone",
    "confined": "Run scripts, builds and unknown programs inside the sandbox",
    "remote_reads": "Read from the web and from your services, sending none of your data",
    "localhost": "Call servers on this machine, except Docker, debuggers and the like",
    "dependencies": "Install packages into the project from your usual registry",
}
OUTCOMES = {
    "allow": ("Allowed", "good"),
    "pending": ("Held", "warn"),
    "deny": ("Denied", "bad"),
    "failed": ("Failed", "odd"),
}
RESULTS = {
    "ok": "The server answered",
    "error": "The tool reported an error",
    "failed": "The server gave no answer",
    "cancelled": "The client cancelled",
    "not_run": "It did not run, and was not charged",
}
LEGS = {
    "catalog": "The tool",
    "built-in": "Self-protection",
    "principal": "The person's rights",
    "agent": "The agent's limits",
    "delegation": "The session's bounds",
    "approval": "The approval",
}
APPROVAL_STATES = {
    "pending": ("Waiting", "warn", ""),
    "approved": ("Approved", "good", "It runs once, as soon as the agent is there to take it."),
    "used": ("Approved", "good", "The agent has used this approval."),
    "rejected": ("Rejected", "bad", "The call will not run."),
    "refused": ("Rejected", "bad", "The call did not run."),
    "expired": (
        "Expired",
        "plain",
        "The call did not run: its time ran out, or its session ended.",
    ),
}
BUDGETS = {
    "calls": "Calls",
    "calls_per_minute": "Calls a minute",
    "repeats": "Identical calls in a row",
    "resources": "Distinct resources",
    "bytes_read": "Bytes read",
    "active_seconds": "Seconds in calls",
    "spend": "Spend",
}
# For each kind of configuration item: what one is called, and the address of its page.
KINDS = {
    "people": ("person", "/people/{}"),
    "groups": ("group", "/people"),
    "upstreams": ("server", "/servers/{}"),
    "pins": ("accepted tools of", "/servers/{}"),
    "toolsets": ("toolset", "/toolsets/{}"),
    "agents": ("agent", "/agents/{}"),
    "hierarchies": ("hierarchy", "/labels"),
    "labels": ("label", "/labels"),
    "relations": ("relations to", "/policies"),
    "policies": ("policy", "/policies/{}"),
    "candidates": ("candidate policy", "/shadow"),
    "programs": ("program", "/programs/{}"),
    "webhooks": ("webhook", "/webhooks/{}"),
    "settings": ("settings", "/settings"),
}


def item_name(kind: str, key: str) -> str:
    return f"{KINDS[kind][0]} {key}".strip()


def item_url(kind: str, key: str) -> str:
    return KINDS[kind][1].format(quote(key, safe="")).removesuffix("/")


def budget_name(limit: str) -> str:
    """Words for a name from `pdp.budgets.limits`."""
    dimension, _, key = limit.partition(".")
    return BUDGETS.get(dimension) or f"Calls of {key}"
