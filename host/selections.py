"""Reads which context, project or workspace each program of a command line would act on."""

import configparser
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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


Variables = Mapping[str, str]


def inherited(programs: Iterable[str], variables: Variables) -> Iterator[Selected]:
    """The variables that steer these programs, fit to be shown."""
    for name in dict.fromkeys(name for each in selectors_of(programs) for name in each.variables):
        if value := variables.get(name):
            yield Selected(name, "", f"…{value[-4:]}" if "KEY_ID" in name else _shown(value))


def selected_for(text: str, setting: Setting, variables: Variables) -> tuple[Selected, ...]:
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
                value = ", ".join(filter(None, read(setting.home or "", folder, variables)))
                found.append(Selected(selector.what, folder, _shown(value)))
    return tuple(found)


def _shown(value: str) -> str:
    return mask_text(_LOGIN.sub("", value))


def _moved(variables: Variables, name: str, usual: str) -> str:
    """Where a relative path leads depends on the folder that the program is run in."""
    if not (path := variables.get(name) or usual).startswith("/"):
        raise ValueError
    return path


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


def _kubernetes(home: str, _: str, variables: Variables) -> Iterator[str]:
    """A shell may set a KUBECONFIG that its client lacks, so then Remit's own counts too."""
    listed = (
        variables.get("KUBECONFIG") or f"{os.environ.get('KUBECONFIG', '')}:{home}/.kube/config"
    )
    paths = dict.fromkeys(filter(None, listed.split(":")))
    size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    if size > MAX_BYTES or not all(map(os.path.isabs, paths)):
        raise ValueError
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
        # Formatting would spell out a list, which aliases can make endless.
        yield (
            name + " (namespace " + (context.get("namespace") or "default") + " at " + server + ")"
        )


def _docker(home: str, _: str, variables: Variables) -> Iterator[str]:
    if not (variables.get("DOCKER_CONTEXT") or variables.get("DOCKER_HOST")):
        folder = _moved(variables, "DOCKER_CONFIG", f"{home}/.docker")
        settings = msgspec.json.decode(_text(f"{folder}/config.json") or "{}")
        yield str(settings.get("currentContext", ""))


def _gcloud(home: str, _: str, variables: Variables) -> Iterator[str]:
    folder = _moved(variables, "CLOUDSDK_CONFIG", f"{home}/.config/gcloud")
    name = variables.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or _text(f"{folder}/active_config").strip()
    core = _section(f"{folder}/configurations/config_{name or 'default'}", "core")
    for key in ("project", "account"):
        yield variables.get(f"CLOUDSDK_CORE_{key.upper()}") or core.get(key, "")


def _aws(home: str, _: str, variables: Variables) -> Iterator[str]:
    profile = variables.get("AWS_PROFILE") or variables.get("AWS_DEFAULT_PROFILE") or "default"
    config = _moved(variables, "AWS_CONFIG_FILE", f"{home}/.aws/config")
    keys = _moved(variables, "AWS_SHARED_CREDENTIALS_FILE", f"{home}/.aws/credentials")
    settings = _section(config, profile) | _section(config, f"profile {profile}")
    settings |= _section(keys, profile)
    yield from (settings.get(name, "") for name in _AWS_SETTINGS)
    # A temporary key changes every hour, and its account does not.
    if (key := settings.get("aws_access_key_id", "")).startswith("AKIA"):
        yield f"key …{key[-4:]}"


def _azure(home: str, _: str, variables: Variables) -> Iterator[str]:
    folder = _moved(variables, "AZURE_CONFIG_DIR", f"{home}/.azure")
    profile = msgspec.json.decode(_text(f"{folder}/azureProfile.json") or "{}")
    chosen = (each for each in profile.get("subscriptions", ()) if each.get("isDefault"))
    return (f"{each['name']} ({each['id']})" for each in chosen)


def _terraform(_: str, folder: str, variables: Variables) -> Iterator[str]:
    path = os.path.join(folder, variables.get("TF_DATA_DIR") or ".terraform", "environment")
    yield variables.get("TF_WORKSPACE") or _text(path).strip()[:200] or "default"


def _npm(home: str, folder: str, _: Variables) -> Iterator[str]:
    for each in (folder, home):
        yield from _REGISTRY.findall(_text(f"{each}/.npmrc"))


def _git(_: str, folder: str, __: Variables) -> Iterator[str]:
    """A remote at GitHub or GitLab is among the call's resources already."""
    section = ""
    for name, value, heading in _GIT_SETTING.findall(_text(config_path(folder))):
        section = heading or section
        if heading.lower().startswith("[include"):
            yield heading
        elif name and not (name.lower().endswith("url") and hosted_at(value, "use")):
            yield f"{section} {name} = {value}".lstrip()


_READERS: dict[Selector, Callable[[str, str, Variables], Iterator[str]]] = {
    selections.KUBERNETES: _kubernetes,
    selections.DOCKER: _docker,
    selections.GCLOUD: _gcloud,
    selections.AWS: _aws,
    selections.AZURE: _azure,
    selections.TERRAFORM: _terraform,
    selections.NPM: _npm,
    selections.GIT: _git,
}
