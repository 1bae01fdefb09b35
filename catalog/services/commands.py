"""What kubectl, helm, gh and git name in a service: the same identities as the servers' tools."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from remit.catalog.analysis import Access, Resource
from remit.catalog.identities.spellings import UNSTATED
from remit.catalog.services.kubernetes import Scope
from remit.catalog.services.queries import github_scopes
from remit.catalog.services.templates import service_resource

# The repository behind a git remote, until a caller that can see the files has looked it up.
SOME_REPOSITORY = f"github:{UNSTATED}/{UNSTATED}"
# The context of a command that brings its own configuration.
OTHER_CONTEXT = "_other"

# The last word of a run in which a variable may stand for any number of words.
MORE_WORDS = "\0\0"

_HOSTED = re.compile(
    r"(?i)(?:^|[=\s])(?:[a-z+]+://)?(?:[^/@\s=]*@)?"
    r"(?:[\w-]+\.)*?(github|gitlab)[\w.-]*(?::\d+(?=/))?[:/]+(\S+)"
)
_SEGMENT = re.compile(r"(?!\.+$)[\w.-]{1,200}", re.ASCII)
_GIVES_NO_TEXT = re.compile(r"[\0*]")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


class Run(NamedTuple):
    """One run of a program. In its words, NUL stands for text that is known only at run time."""

    words: Sequence[str]
    environment: Mapping[str, str]
    # Absolute, or None if that cannot be told.
    folder: str | None
    input: str | None


class Options:
    """Words as Go's flag libraries read them."""

    def __init__(self, words: Sequence[str], with_value: frozenset[str], switches: frozenset[str]):
        self.operands: list[str] = []
        self.values: dict[str, list[str]] = defaultdict(list)
        # An option that nobody described may have taken the next word, or hidden other options.
        self.unsure = False
        rest = iter(words)
        for word in rest:
            if word == "--":
                break
            name, equals, value = word.partition("=")
            if not word.startswith("-") or word == "-":
                self.operands.append(word)
            elif word[1] != "-" and word[:2] in with_value and len(name) > 2:
                self.values[word[:2]].append(word[2:])
            elif name in with_value:
                self.values[name].append(value if equals else next(rest, ""))
            else:
                self.values[name].append(value)
                self.unsure |= name not in switches and not (equals and word[1] == "-")

    def all(self, *names: str) -> list[str]:
        return [value for name in names for value in self.values.get(name, ())]


_KUBE_VALUES = _set(
    """-n --namespace --context --kube-context --kubeconfig --cluster -s --server --kube-apiserver
    --user --as --as-group --token -f --filename -k --kustomize -l --selector --field-selector -o
    --output -c --container --tail --since --since-time --sort-by --timeout --request-timeout
    --replicas --image -p --patch --patch-file --type --for --grace-period --to-revision --revision
    --from-literal --from-file --from-env-file --from --port --target-port --name --raw -L -v
    --template --restart --env --address --values --set --set-string --set-file --set-json
    --version --repo --description --max --min --schedule --chunk-size --field-manager"""
)
_KUBE_SWITCHES = _set(
    """-A --all-namespaces --all -w --watch -i -t -it -ti --stdin --tty --force --wait --now --rm
    --overwrite --dry-run --show-labels --no-headers --ignore-not-found --previous --follow -R -q -a
    --timestamps --all-containers --prefix --recursive --server-side --force-conflicts
    --containers --ignore-daemonsets --delete-emptydir-data --install --create-namespace --atomic
    --debug --reuse-values --reset-values --command --prune --cascade --record --validate --short
    --client"""
)
_OWN_CONFIGURATION = ("--kubeconfig", "--cluster", "-s", "--server", "--kube-apiserver")
_KUBECTL_READS = _set("get describe logs top events wait diff")
_NAMES_OBJECTS = _KUBECTL_READS | _set(
    "delete edit patch label annotate scale autoscale expose taint create"
)
_ON_A_POD = _set("logs exec attach port-forward run debug")
_ON_NOTHING = _set(
    """config version completion kustomize plugin options help explain api-resources api-versions
    auth"""
)
_HELM_READS = _set("list ls status history hist get test")
_HELM_CHANGES = _set("install upgrade uninstall delete del un rollback")


def _scopes(options: Options, run: Run, reads: bool) -> list[Scope]:
    """Without `-n`, the namespace is whichever the configuration names."""
    contexts = options.all("--context", "--kube-context")
    namespaces = options.all("-n", "--namespace")
    if "HELM_KUBECONTEXT" in run.environment and not contexts:
        contexts = [UNSTATED, run.environment["HELM_KUBECONTEXT"]]
    contexts = [UNSTATED if _GIVES_NO_TEXT.search(c) or not c else c for c in contexts or [""]]
    if options.all(*_OWN_CONFIGURATION) or {"KUBECONFIG", "HELM_KUBEAPISERVER"} & {
        *run.environment
    }:
        contexts += [UNSTATED, OTHER_CONTEXT]
    if options.all("-A", "--all-namespaces") or not namespaces:
        namespaces = [UNSTATED]
    return [Scope(c, n or UNSTATED, reads) for c in contexts[-4:] for n in namespaces[-4:]] + [
        Scope()
    ] * (max(len(contexts), len(namespaces)) > 4)


def _kubectl(run: Run) -> Iterator[Resource]:
    # For `logs`, these two take no value.
    logs = next((word for word in run.words if word in _ON_A_POD | _NAMES_OBJECTS), "") == "logs"
    flags = _set("-f -p" * logs)
    options = Options(run.words, _KUBE_VALUES - flags, _KUBE_SWITCHES | flags)
    verb, *operands = options.operands or [""]
    if verb == "config" and operands[:1] in (["use-context"], ["use"]) and operands[1:]:
        yield service_resource("k8s", Scope(operands[1]).everything()[0], "use")
    if not verb or (verb in _ON_NOTHING and not options.unsure and operands[:1] != ["reconcile"]):
        return
    reads = verb in _KUBECTL_READS
    files = [] if logs else options.all("-f", "--filename", "-k", "--kustomize")
    for scope in _scopes(options, run, reads):
        if options.unsure or any("\0" in word for word in options.operands):
            paths = ["*"]
        elif files == ["-"] and run.input is not None and not options.all("--prune"):
            paths = scope.manifest(run.input)
        elif files or options.all("--raw"):
            paths = scope.everything()
        else:
            paths = _objects(scope, verb, operands)
        yield from (service_resource("k8s", p, "read" if reads else "use") for p in paths)


def _objects(scope: Scope, verb: str, operands: list[str]) -> list[str]:
    if verb in ("rollout", "set"):
        verb, operands = "edit", operands[1:]
    if verb == "create" and operands[:1] in (["secret"], ["service"], ["svc"]):
        operands = operands[:1] + operands[2:]
    # Labels, taints and images follow the names.
    names = [word for word in operands if "=" not in word and not word.endswith("-")]
    if verb in ("cordon", "uncordon", "drain"):
        return scope.objects("node", names)
    if verb == "cp":
        places = [word.partition(":")[0].rpartition("/") for word in operands if ":" in word]
        inside = [(replace(scope, namespace=n or scope.namespace), pod) for n, _, pod in places]
        return [path for each, pod in inside for path in each.objects("pod", [pod])]
    if verb in _ON_A_POD:
        named = names[0] if names else ""
        return scope.objects(named) if "/" in named else scope.objects("pod", names[:1])
    if verb in _NAMES_OBJECTS and (names or verb == "events"):
        return scope.objects(names[0], names[1:]) if names else scope.objects("event")
    return scope.everything()


def _helm(run: Run) -> Iterator[Resource]:
    options = Options(run.words, _KUBE_VALUES, _KUBE_SWITCHES)
    verb, *operands = options.operands or [""]
    reads = verb in _HELM_READS - {"test"}
    if verb in _HELM_READS | _HELM_CHANGES or (options.unsure and _HELM_CHANGES & {*operands}):
        for scope in _scopes(options, run, reads):
            names = operands[verb == "get" :][:1]
            unsure = options.unsure or any("\0" in word for word in options.operands)
            paths = scope.objects("release", names) + scope.whole_namespace() * (not reads)
            for path in ["*"] if unsure else paths:
                yield service_resource("k8s", path, "read" if reads else "use")


def hosted_at(address: str, access: Access) -> Resource | None:
    """The repository at a git or web address, if it is one of GitHub's or GitLab's."""
    match = _HOSTED.search(address[:2000])
    if not match or not re.search(r"://|@|:[^/]", match[0]):
        return None
    kind, path = match[1].lower(), unquote(re.split(r"[?#]|/-/", match[2])[0]).strip("/")
    return _repository(path.removeprefix("repos/" * ("//api." in match[0])), access, kind)


def _repository(path: str, access: Access, kind: str = "github") -> Resource:
    segments = path.split("/")
    kept = segments[:2] if kind == "github" else segments
    if ".." in segments or not all(map(_SEGMENT.fullmatch, kept)):
        return service_resource(kind, "*", access)
    return service_resource(
        kind, "/".join(kept).removesuffix(".git") + "/*" * (len(kept) < 2), access
    )


def _remote(name: str, folder: str | None, access: Access) -> Resource:
    """With no name, any of the repository's remotes."""
    return Resource(SOME_REPOSITORY, access, remote=(folder, name) if folder else None)


_GH_VALUES = _set(
    """-R --repo -o --org --owner -S --search -b --body -t --title -F --body-file -f --field -X -H
    --raw-field --method --header -q --jq --json --template -L --limit -m --input -n --notes -B
    --base --head -l --label -a --assignee -A --author --state"""
)
_GH_LOCAL = _set("auth config help version alias completion extension ssh-key gpg-key")
_GH_ANYWHERE = _set("status project codespace")
_GH_READS = _set("view list ls status diff checks download clone checkout watch")


def _gh(run: Run) -> Iterator[Resource]:
    options = Options(run.words, _GH_VALUES, frozenset())
    group, verb, *operands = [*options.operands, "", ""]
    searches = group == "search"
    reads = verb in _GH_READS or searches
    if group == "api":
        writes = options.all("-f", "-F", "--field", "--raw-field", "--input")
        reads = {*options.all("-X", "--method")} == {"GET"} or not writes + options.all(
            "-X", "--method"
        )
    access: Access = "read" if reads else "use"
    if not group or group in _GH_LOCAL or (group == "api" and verb in ("user", "rate_limit")):
        return
    if group == "gist":
        yield service_resource("gist", "new" if verb in ("create", "new") else "*", access)
        return
    # A switch that was taken for an option with a value must not hide one of these.
    rest = [*run.words[1:], ""]
    named = [b for a, b in zip(run.words, rest, strict=True) if a in ("-R", "--repo")]
    named = [each for value in named + options.all("-R", "--repo") for each in value.split(",")]
    subject = [w for w in operands if w and not hosted_at(w, access)]
    if group == "repo" and verb in ("list", "ls"):
        named += subject[:1] or ["*"]
    elif group == "repo":
        named += [w if "/" in w else f"{UNSTATED}/{w}" for w in subject[: verb != "rename"]]
        named += [w for w in subject[1:] if w.count("/") == 1 and options.unsure]
    found = [hosted_at(w, access) or _repository(_without_host(w), access) for w in named]
    found += filter(None, (hosted_at(word, access) for word in options.operands if " " not in word))
    owners = ",".join(options.all("--org", "--owner", *["-o"] * (group != "run")))
    found += [_repository(owner, access) for owner in owners.split(",") if owner]
    queries = options.all("-S", "--search") + [" ".join(operands)] * searches
    searched = [service_resource("github", s, access) for q in queries for s in github_scopes(q)]
    if group == "api" and not hosted_at(verb, access):
        top, _, path = verb.partition("?")[0].strip("/").partition("/")
        if top == "repos" and not path.startswith(("{owner}/{repo}", ":owner/:repo")):
            found.append(_repository(unquote(path), access))
        elif top != "repos":
            found.append(service_resource("github", "*", access))
    elif group in _GH_ANYWHERE or "\0" in group + verb or (searches and not found + searched):
        found.append(service_resource("github", "*", access))
    if not found and not searches:
        stated = run.environment.get("GH_REPO")
        here = _remote("", run.folder, access)
        found.append(_repository(_without_host(stated), access) if stated else here)
    if MORE_WORDS in run.words:
        found.append(_remote("", None, access))
    if group == "repo":
        found += [
            _repository(word, access) for word in options.all("--template") if "{" not in word
        ]
    if verb == "transfer" or (group, verb) == ("label", "clone"):
        found += [_repository(word, access) for word in subject if "/" in word]
    yield from found + searched


def _without_host(name: str) -> str:
    return name.partition("/")[2] if name.count("/") == 2 else name


_GIT_VALUES = _set("-C -c --git-dir --work-tree -o --push-option --repo --depth --receive-pack -j")
_GIT_ADDRESSES = _set("push fetch pull clone ls-remote remote submodule config archive subtree")


def _git(run: Run) -> Iterator[Resource]:
    options = Options(run.words, _GIT_VALUES, frozenset())
    verb, *operands = options.operands or [""]
    if verb not in _GIT_ADDRESSES:
        return
    access: Access = "use" if verb == "push" else "read"
    yield from filter(None, (hosted_at(word, access) for word in run.words))
    if verb not in ("push", "fetch", "pull"):
        return
    folder = run.folder
    for step in options.all("-C"):
        folder = step if step.startswith("/") else folder and f"{folder}/{step}"
    steered = options.all("--git-dir") or any(
        n.startswith(("GIT_DIR", "GIT_CONFIG")) for n in run.environment
    )
    if steered or any(
        each.lower().startswith(("url.", "include", "\0")) for each in options.all("-c")
    ):
        folder = None
    name = operands[0] if operands and not options.all("--multiple", "--repo") else ""
    if "\0" in name + (folder or ""):
        yield _remote("", None, access)
    elif ":" not in name:
        yield _remote(name, folder, access)


PROGRAMS: dict[str, Callable[[Run], Iterator[Resource]]] = {
    "kubectl": _kubectl,
    "oc": _kubectl,
    "helm": _helm,
    "gh": _gh,
    "git": _git,
}
