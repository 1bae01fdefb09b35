"""The manual's examples, links and references agree with the code."""

import re
import shlex
import textwrap
from itertools import takewhile
from typing import get_args

import click
import pytest
import yaml

from remit import fixtures, offline
from remit.catalog.rows import Role, Row
from remit.cli import cli
from remit.doctor.machine import VARIABLES
from remit.pdp.config.model import (
    KINDS,
    Agent,
    Budget,
    Config,
    Person,
    Policy,
    Settings,
    Upstream,
    UpstreamOAuth,
    Webhook,
)
from remit.pdp.config.plans import make_plan
from remit.pdp.policy.languages import compile_policy
from tests.support import ROOT, require_module
from tests.support.manual import FENCE

MANUAL = set(ROOT.glob("docs/**/*.md"))
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in sorted({*MANUAL, *ROOT.glob("*.md"), ROOT / "examples/README.md"})
}


def yaml_examples():
    """All but those for Envoy and Traefik."""
    return [
        pytest.param(textwrap.dedent(text), id=path.stem)
        for path, page in PAGES.items()
        for language, text in FENCE.findall(page)
        if language == "yaml" and not text.startswith(("- name: envoy", "http:"))
    ]


def commands(command=cli, name="remit"):
    if not isinstance(command, click.Group):
        return {name: command}
    context = click.Context(command)
    return {
        full: leaf
        for word in command.list_commands(context)
        for full, leaf in commands(command.get_command(context, word), f"{name} {word}").items()
    }


def options_of(command):
    return {name for p in command.params if isinstance(p, click.Option) for name in p.opts}


@pytest.mark.parametrize("text", yaml_examples())
def test_yaml_examples_are_valid(text, tmp_path, monkeypatch):
    (path := tmp_path / "remit.yaml").write_text(text)
    if "tests" in yaml.safe_load(text):
        assert fixtures.read_as(path, fixtures.Suite)[0].tests
        return
    (tmp_path / "policies").mkdir()
    (tmp_path / "policies/teams.cedar").write_text("permit (principal, action, resource);")
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "https://example.com/long-enough-for-a-secret")
    items = offline.read(path).items
    assert make_plan(Config(), items, (), merge=False, prune=False, home=offline.HOME).items
    for kind, policy in items:
        if kind == "policies":
            if policy.rego:
                require_module("regorus")
            assert compile_policy(policy, (offline.HOME,))


def command_lines(page):
    """The words after each `remit` in shell examples and in inline code."""
    shell = [text for language, text in FENCE.findall(page) if language in ("sh", "console")]
    inline = re.findall(r"`([^`]+)`", FENCE.sub("", page))
    for text in [*(text.replace("\\\n", " ") for text in shell), *map(one_line, inline)]:
        for rest in re.findall(r"(?:^|[$|] |=\S+ |exec \w+ )remit (.*)", text, re.MULTILINE):
            words = shlex.split(rest.replace("[", "").replace("]", ""), comments=True)
            yield list(takewhile(lambda word: word not in ("--", "|", ">", "&"), words))


def one_line(text):
    return " ".join(text.split())


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_command_lines_name_real_commands_and_options(path):
    for words in command_lines(PAGES[path]):
        command, rest = cli, list(words)
        while isinstance(command, click.Group) and rest and rest[0][0].islower():
            command = command.get_command(click.Context(command), rest.pop(0))
            assert command, words
        used = {word.partition("=")[0] for word in rest if re.match("--?[a-z]", word)}
        assert used <= options_of(command) | {"--help"}, words


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(path):
    for target in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", PAGES[path])):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (path.parent / file).resolve() if file else path, anchor


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_resolve(path):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(PAGES[file]))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert MANUAL.issubset(file for file, _ in links(ROOT / "README.md"))


def test_help_explains_every_command_and_option():
    for name, command in commands().items():
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        assert command.help and all(option.help for option in options), name


def test_every_variable_is_described():
    page = PAGES[ROOT / "docs/commands.md"]
    assert [name for name in VARIABLES if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("model", "page"),
    [
        *((model, "configuration") for model in (Person, Upstream, Agent, Policy, Settings)),
        (Budget, "concepts"),
        (Row, "catalog"),
        (UpstreamOAuth, "accounts"),
        (Webhook, "monitoring"),
    ],
)
def test_every_field_of_the_configuration_is_described(model, page):
    text = PAGES[ROOT / f"docs/{page}.md"]
    assert [name for name in model.__struct_fields__ if f"`{name}`" not in text] == []


def test_every_section_and_argument_role_is_described():
    for names, page in ((KINDS, "configuration"), (get_args(Role), "catalog")):
        assert [name for name in names if f"`{name}`" not in PAGES[ROOT / f"docs/{page}.md"]] == []
