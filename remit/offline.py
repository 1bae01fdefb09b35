"""A configuration as `remit up --config` would hold it, worked out with no installation."""

import asyncio
from pathlib import Path

import msgspec
from msgspec.structs import replace

from remit.configfile.loader import POLICY_SUFFIXES, VERBATIM, ConfigFile, Rejection, load
from remit.configfile.nodes import Fault, Node, read_text
from remit.host.policy_checks import check_policies
from remit.pdp.checks.protection import Installation
from remit.pdp.config.defaults import FIRST_AGENT, FIRST_PERSON, administrators
from remit.pdp.config.model import Config, Item, Policy, Upstream, key_of
from remit.pdp.config.names import Names
from remit.pdp.config.plans import config_of, items_of, make_plan
from remit.pdp.config.problems import Invalid, Unmatched
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.config.secrets import MASK
from remit.pdp.policy.defaults import DEFAULT_POLICIES

# The same on every machine, so that a test is too.
HOME = "/home/user"


class Faults(Rejection):
    outcome = ""


def read(path: Path) -> ConfigFile:
    """A configuration file, or a single policy named after its file."""
    suffix = path.suffix.lower()
    try:
        if suffix not in POLICY_SUFFIXES or suffix in (".yaml", ".yml"):
            return load(path)
        language, text = POLICY_SUFFIXES[suffix], read_text(path)
    except Rejection as rejection:
        raise Faults(rejection.faults) from None
    except Fault as fault:
        raise Faults([fault]) from None
    if not text.strip():
        raise Faults([Fault(path, 1, "the file is empty")])
    name = "".join(c if c.isalnum() else "-" for c in path.stem)[:100].strip("-") or "policy"
    source = Node(path, 1, text, VERBATIM)
    policy = msgspec.convert({"name": name, language: text}, Policy)
    node = Node(path, 1, {language: (source, source)})
    return ConfigFile(path, [("policies", policy)], {("policies", name): node})


def checked(file: ConfigFile, home: str = HOME) -> Config:
    """Raises Faults if it could not be in force."""
    return inspected(file, home, about_names=False)[0]


def inspected(
    file: ConfigFile, home: str = HOME, within: Config | None = None, *, about_names: bool = True
) -> tuple[Config, list[Fault]]:
    """Raises Faults with all that saving it would be refused for. Also gives what matches nothing.

    Names are those of the file and of the configuration that it is `within`.
    """
    put = [(kind, _unmasked(item)) for kind, item in file.items]
    try:
        items = make_plan(Config(), put, (), merge=False, prune=False, home=home).items
    except Invalid as invalid:
        raise Faults(file.rejection(invalid.problems).faults) from None
    stated = config_of(0, items, {})
    defaults: list[tuple[str, Item]] = [("policies", policy) for policy in DEFAULT_POLICIES]
    defaults += [("agents", FIRST_AGENT)] * (not stated.agents)
    defaults += [("people", FIRST_PERSON)] * (not administrators(stated))
    around = items_of(within) if within else {(k, key_of(k, item)): item for k, item in defaults}
    config = config_of(0, around | items, dict.fromkeys(around | items, 1))
    names = Names.of(config, {}) if about_names else None
    problems = [p for key, item in items.items() if names for p in names.problems(*key, item, None)]
    for kind in ("policies", "candidates"):
        policies = getattr(stated, kind).values()
        problems += asyncio.run(check_policies(policies, config, home, kind, names))
    if refused := [problem for problem in problems if not isinstance(problem, Unmatched)]:
        raise Faults(file.rejection(refused).faults)
    return config, list(file.rejection(problems).faults)


def rulebook_of(config: Config, home: str = HOME) -> Rulebook:
    urls = ("http://127.0.0.1:8470", "http://127.0.0.1:8471")
    return Rulebook(config, Installation(*urls, False, f"{home}/.remit", home))


def _unmasked(item: Item) -> Item:
    """An exported file has masks for secrets. No decision depends on what was there."""
    if not isinstance(item, Upstream):
        return item
    return replace(
        item,
        url=item.url.replace(MASK, "secret"),
        command=tuple(word.replace(MASK, "secret") for word in item.command),
        env={name: value for name, value in item.env.items() if MASK not in value},
        headers={},
        oauth=None,
    )
