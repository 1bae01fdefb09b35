"""Reads which context, project or workspace each program of a command line would act on."""

import configparser
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
import yaml

from remit.catalog import selections
from remit.catalog.credentials import mask_text
from remit.catalog.selections import Selected, Selector, selectors_of
from remit.catalog.services.commands import hosted_at
from remit.catalog.setting import Setting
from remit.catalog.steps import line_of
from remit.host.remotes import config_path

MAX_BYTES = 2**20
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_GIT_SETTING = re.compile(
    r"(?im)^[^\S\n]*+((?:push)?(?:url|insteadof)|push|pushdefault|pushremote|mirror"
    r"|glab-resolved|gh-resolved)\s*=\s*(\S+)|^[^\S\n]*+(\[(?:remote|url|include)[^\]\n]*\])"
)
_REGISTRY = re.compile(r"(?m)^[^\S\n]*+(?:@\S+:)?registry\s*=\s*(\S+)")
_AWS_SETTINGS = ("sso_account_id", "sso_role_name", "role_arn", "source_profile", "region")
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def selected_for(text: str, setting: Setting) -> tuple[Selected, ...]:
    """A choice that cannot be told is left out."""
    line, found = line_of(text, setting), []
    steps = line.steps if line and setting.home else ()
    places = dict.fromkeys(
        (selector, folder)
        for step in steps
        for selector in selectors_of(step.analysis.programs)
        for folder in selector.folders(step)
    )
    for selector, folder in places:
        if folder is not None and (read := _READERS.get(selector)):
            with suppress(*_UNREADABLE, yaml.YAMLError, configparser.Error):
                value = ", ".join(filter(None, read(setting.home or "", folder)))
                found.append(Selected(selector.what, folder, mask_text(_LOGIN.sub("", value))))
    return tuple(found)


def _text(path: str) -> str:
    """Empty if there is no such file. Opening a pipe would wait for ever."""
    if not os.path.isfile(path):
        return ""
    if os.path.getsize(path) > MAX_BYTES:
        raise ValueError
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def _section(path: str, name: str) -> dict[str, str]:
    sections = configparser.RawConfigParser(strict=False)
    sections.read_string(_text(path))
    return dict(sections[name]) if name in sections else {}


def _kubernetes(home: str, _: str) -> Iterator[str]:
    """The agent's KUBECONFIG is not known, so both Remit's own and the usual file count."""
    paths = dict.fromkeys((*os.environ.get("KUBECONFIG", "").split(":"), f"{home}/.kube/config"))
    files = [each for path in paths if (each := yaml.load(_text(path), yaml.BaseLoader))]
    contexts, clusters = (
        {entry["name"]: entry[kind] for each in files[::-1] for entry in each.get(f"{kind}s") or ()}
        for kind in ("context", "cluster")
    )
    if not (current := [name for each in files if (name := each.get("current-context"))]):
        raise LookupError
    for name in dict.fromkeys(current):
        context = contexts[name]
        server = clusters[context["cluster"]]["server"]
        yield f"{name} (namespace {context.get('namespace') or 'default'} at {server})"


def _docker(home: str, _: str) -> Iterator[str]:
    settings = msgspec.json.decode(_text(f"{home}/.docker/config.json") or "{}")
    yield str(settings.get("currentContext", ""))


def _gcloud(home: str, _: str) -> Iterator[str]:
    name = _text(f"{home}/.config/gcloud/active_config").strip() or "default"
    core = _section(f"{home}/.config/gcloud/configurations/config_{name}", "core")
    yield from (core.get("project", ""), core.get("account", ""))


def _aws(home: str, _: str) -> Iterator[str]:
    settings = _section(f"{home}/.aws/config", "default")
    settings |= _section(f"{home}/.aws/credentials", "default")
    yield from (settings.get(name, "") for name in _AWS_SETTINGS)
    # A temporary key changes every hour, and its account does not.
    if (key := settings.get("aws_access_key_id", "")).startswith("AKIA"):
        yield f"key …{key[-4:]}"


def _azure(home: str, _: str) -> Iterator[str]:
    profile = msgspec.json.decode(_text(f"{home}/.azure/azureProfile.json") or "{}")
    chosen = (each for each in profile.get("subscriptions", ()) if each.get("isDefault"))
    return (f"{each['name']} ({each['id']})" for each in chosen)


def _terraform(_: str, folder: str) -> Iterator[str]:
    yield _text(f"{folder}/.terraform/environment").strip()[:200] or "default"


def _npm(home: str, folder: str) -> Iterator[str]:
    for each in (folder, home):
        yield from _REGISTRY.findall(_text(f"{each}/.npmrc"))


def _git(_: str, folder: str) -> Iterator[str]:
    """A remote at GitHub or GitLab is among the call's resources already."""
    section = ""
    for name, value, heading in _GIT_SETTING.findall(_text(config_path(folder))):
        section = heading or section
        if heading.lower().startswith("[include"):
            yield heading
        elif name and not (name.lower().endswith("url") and hosted_at(value, "use")):
            yield f"{section} {name} = {value}".lstrip()


_READERS: dict[Selector, Callable[[str, str], Iterator[str]]] = {
    selections.KUBERNETES: _kubernetes,
    selections.DOCKER: _docker,
    selections.GCLOUD: _gcloud,
    selections.AWS: _aws,
    selections.AZURE: _azure,
    selections.TERRAFORM: _terraform,
    selections.NPM: _npm,
    selections.GIT: _git,
}
