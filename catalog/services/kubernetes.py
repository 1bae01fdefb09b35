"""Kubernetes objects, as CONTEXT/NAMESPACE/KIND/NAME, for servers and for the shell alike."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

import yaml

from remit.catalog.identities.spellings import UNSTATED
from remit.catalog.pacing import pace

# Stands in for the namespace of objects that have none. No namespace can be called this.
CLUSTER = "_cluster"
MAX_MANIFEST = 200_000

_NAME = re.compile(r"\w[\w.:@-]{0,252}", re.ASCII)
_SHORT_NAMES = dict(
    pair.split("=")
    for pair in """cj=cronjob cm=configmap crd=customresourcedefinition cs=componentstatus
    crds=customresourcedefinition csr=certificatesigningrequest deploy=deployment ds=daemonset
    ep=endpoint ev=event hpa=horizontalpodautoscaler ing=ingress limits=limitrange no=node
    netpol=networkpolicy ns=namespace pc=priorityclass pdb=poddisruptionbudget po=pod
    pv=persistentvolume pvc=persistentvolumeclaim quota=resourcequota rc=replicationcontroller
    rs=replicaset sa=serviceaccount sc=storageclass sts=statefulset svc=service
    componentstatus=componentstatus componentstatuses=componentstatus""".split()  # noqa: SIM905
)
_CLUSTER_WIDE = re.compile(
    r"cluster.*|.*class|csi(?:driver|node)|(?:mutating|validating).*|node|persistentvolume"
    r"|customresourcedefinition|apiservice|certificatesigningrequest|componentstatus|flowschema"
    r"|prioritylevelconfiguration|volumeattachment|volumesnapshotcontent|.*review"
)
# Changing one of these changes what runs in every namespace.
_UNDERLYING = ("node", "customresourcedefinition")


def kind_named(text: str) -> str:
    """`pod` for `po`, `Pods` and `pods.v1.`."""
    kind = text.lower().partition(".")[0]
    singular = re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", kind))
    return _SHORT_NAMES.get(kind, singular)


class _PacedLoader(yaml.BaseLoader):
    def fetch_more_tokens(self) -> None:
        pace()
        super().fetch_more_tokens()


@dataclass(frozen=True)
class Scope:
    """Where a command looks. Each method gives paths below `k8s:`; a `*` reaches all below."""

    context: str = UNSTATED
    namespace: str = UNSTATED
    reads: bool = False

    def everything(self) -> list[str]:
        return [f"{quote(self.context, safe=':@+,=', errors='replace')[:500]}/*"]

    def _path(self, *segments: str) -> list[str]:
        plain = all(each in ("*", UNSTATED) or _NAME.fullmatch(each) for each in segments)
        return [self.everything()[0][:-1] + "/".join(segments)] if plain else ["*"]

    def whole_namespace(self) -> list[str]:
        return self._path(self.namespace, "*")

    def objects(self, kinds: str, names: Sequence[str] = ()) -> list[str]:
        """As kubectl reads `pod a b`, `pods,services` and `pod/a service/b`."""
        if "/" in kinds:
            pairs = [word.partition("/")[::2] for word in (kinds, *names)]
        else:
            pairs = [(kind, name) for kind in kinds.split(",")[:100] for name in names or [""]]
        if kinds.count(",") >= 100:
            return self.everything()
        return [path for kind, name in pairs for path in self._object(kind_named(kind), name)]

    def _object(self, kind: str, name: str) -> list[str]:
        if kind == "all":
            return self.whole_namespace()
        if kind == "namespace" and name:
            return self._path(name, "*")
        if kind != "namespace" and not _CLUSTER_WIDE.fullmatch(kind):
            return self._path(self.namespace, kind, name or "*")
        reaches_all = not self.reads and kind in ("namespace", *_UNDERLYING)
        return self._path(CLUSTER, kind, name or "*") + self.everything() * reaches_all

    def manifest(self, text: str) -> list[str]:
        """The objects in YAML or JSON text. What cannot be read may hold any object."""
        try:
            if len(text) > MAX_MANIFEST:
                raise ValueError
            documents = list(yaml.load_all(text, _PacedLoader))
            return list(self._declared(documents, nested=False)) or self.everything()
        except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return self.everything()

    def _declared(self, documents: list[dict], *, nested: bool) -> Iterator[str]:  # type: ignore[type-arg]
        for document in filter(None, documents):
            metadata = document.get("metadata") or {}
            # A merge key brings in members from elsewhere.
            if "<<" in document or "<<" in metadata or (nested and "items" in document):
                raise ValueError
            if "items" in document:
                yield from self._declared(document["items"], nested=True)
                if document.get("kind", "").endswith("List"):
                    continue
            scope = replace(self, namespace=metadata.get("namespace") or self.namespace)
            yield from scope._object(kind_named(document["kind"]), metadata.get("name") or "")
