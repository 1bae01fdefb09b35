"""Programs whose target is not on their command line: the context, project or workspace in use."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile

from msgspec import Struct

from remit.catalog.steps import Step


class Selector(Struct, frozen=True):
    what: str
    # Matches the names in `Analysis.programs`.
    programs: str
    # Options and variables that name the target outright, or that move the file which selects it.
    stated_by: tuple[str, ...] = ()
    moved_by: tuple[str, ...] = ()
    # Matches a command that selects another target.
    switch: str = "(?!)"
    # The ends of the paths that hold the choice, in lower case.
    files: tuple[str, ...] = ()
    # The option that moves it to another folder, if each folder has its own choice.
    folder_option: str = ""
    # Whether people keep several targets side by side, and switch between them as they work.
    volatile: bool = True
    # Further variables that change where it acts.
    steered_by: tuple[str, ...] = ()

    @property
    def variables(self) -> list[str]:
        return [name for name in self.stated_by + self.moved_by + self.steered_by if name[0] != "-"]

    def folders(self, step: Step) -> list[str | None]:
        if not self.folder_option:
            return [""]
        folders = list(step.folders)
        for moved in (each.partition("=")[2] for each in given(step, [self.folder_option])):
            folders = [moved if moved[:1] == "/" else at and f"{at}/{moved}" for at in folders]
        return folders


class Selected(Struct, frozen=True):
    """A choice as it was found on disk, or a variable that the command inherits.

    `value` is empty if the program's default applies.
    """

    what: str
    folder: str
    value: str


KUBERNETES = Selector(
    "Kubernetes context",
    r"kubectl|helm|helmfile|oc|flux|istioctl|skaffold|velero",
    ("--context", "--kube-context", "HELM_KUBECONTEXT"),
    ("--kubeconfig", "KUBECONFIG", "--cluster", "--server", "-s", "--kube-apiserver"),
    r"(?:kubectl|oc) .*config (?:use|set|unset|rename)|kubectx|kubens|oc (?:login|project)"
    r"|.* (?:update-kubeconfig|get-credentials)|kind create|minikube start",
    ("/.kube/config",),
    steered_by=("HELM_NAMESPACE", "HELM_KUBEAPISERVER"),
)
DOCKER = Selector(
    "Docker context",
    r"docker|docker-compose",
    ("--context", "--host", "-H", "DOCKER_CONTEXT", "DOCKER_HOST"),
    ("--config", "DOCKER_CONFIG"),
    r"docker context (?:use|update)",
    ("/.docker/config.json",),
    volatile=False,
)
GCLOUD = Selector(
    "Google Cloud project",
    r"gcloud|gsutil|bq",
    ("--project", "--project_id", "CLOUDSDK_CORE_PROJECT"),
    ("--configuration", "CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_CONFIG"),
    r"gcloud (?:init|config (?:set|unset|configurations (?:activate|create)))",
    ("/gcloud/active_config",),
    steered_by=("CLOUDSDK_CORE_ACCOUNT",),
)
AWS = Selector(
    "AWS profile",
    r"aws|cdk|sam|eksctl",
    ("--profile", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"),
    ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    r"aws configure(?! (?:list|get))",
    ("/.aws/config", "/.aws/credentials"),
    steered_by=(
        *("AWS_DEFAULT_PROFILE", "AWS_ROLE_ARN", "AWS_ENDPOINT_URL"),
        *("AWS_REGION", "AWS_DEFAULT_REGION"),
    ),
)
AZURE = Selector(
    "Azure subscription",
    r"az",
    ("--subscription",),
    ("AZURE_CONFIG_DIR",),
    r"az (?:login|account set)",
    ("/.azure/azureprofile.json",),
)
TERRAFORM = Selector(
    "Terraform workspace",
    r"terraform|tofu",
    ("TF_WORKSPACE",),
    ("TF_DATA_DIR",),
    r"(?:terraform|tofu) .*workspace (?:select|new)",
    ("/.terraform/environment",),
    "-chdir",
    # Its providers find their accounts as the clouds' own programs do.
    steered_by=(*AWS.variables, "KUBE_CONFIG_PATH", "GOOGLE_PROJECT", "ARM_SUBSCRIPTION_ID"),
)
# Remit cannot tell what these two have selected.
PULUMI = Selector("Pulumi stack", r"pulumi", ("--stack", "-s"), steered_by=tuple(AWS.variables))
FIREBASE = Selector("Firebase project", r"firebase", ("--project", "-P"))
NPM = Selector(
    "npm registry",
    r"(?:npm|pnpm) (?:publish|unpublish|deprecate|dist-tag)",
    ("--registry", "npm_config_registry", "NPM_CONFIG_REGISTRY"),
    switch=r"p?npm (?:config )?set",
    files=("/.npmrc",),
    folder_option="--prefix",
    volatile=False,
)
GIT = Selector(
    "Git setting",
    r"git push|gh|glab|heroku",
    files=("/.git/config",),
    folder_option="-C",
    volatile=False,
    steered_by=("GH_REPO", "GH_HOST", "GITLAB_HOST", "HEROKU_APP"),
)
SELECTORS = (KUBERNETES, DOCKER, GCLOUD, AWS, AZURE, TERRAFORM, PULUMI, FIREBASE, NPM, GIT)
_PROGRAMS = re.compile("|".join(rf"({selector.programs})(?: |\Z)" for selector in SELECTORS))


def selectors_of(programs: Iterable[str]) -> list[Selector]:
    matches = filter(None, map(_PROGRAMS.match, programs))
    return list(dict.fromkeys(SELECTORS[(each.lastindex or 0) - 1] for each in matches))


def given(step: Step, names: Iterable[str]) -> Iterator[str]:
    """Each of these options and variables that the step has, as `NAME=value`."""
    words, wanted = [*takewhile("--".__ne__, (word.text for word in step.words))], set(names)
    joined = (f"{name}={value}" for name, value in pairwise(words) if name in wanted)
    written = (*step.variables, *(word for word in words if "=" in word), *joined)
    return (each for each in written if each.partition("=")[0] in wanted)


def switches(step: Step, selector: Selector) -> bool:
    command = " ".join(word.text for word in step.words)
    return bool(re.match(rf"(?:\S*/)?(?:{selector.switch})\b", command))
