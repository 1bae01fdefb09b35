"""The chart, as far as it can be checked without a cluster."""

import subprocess

import click
import kubernetes_validate
import pytest
import yaml

from remit.cli import cli
from remit.doctor.machine import VARIABLES
from tests.support import ROOT, require

CHART = ROOT / "deploy/helm"
VALUES = (
    "image=registry.example.com/remit:1,proxies={10.42.0.0/16},storage.className=fast,"
    "gatewayUrl=https://mcp.example.com,adminUrl=https://remit.example.com,env.REMIT_AUDIT_DAYS=400"
)


def helm(*arguments):
    return subprocess.run([require("helm"), *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def objects():
    rendered = helm("template", "remit", CHART, "--set", VALUES)
    assert rendered.returncode == 0, rendered.stderr
    return list(filter(None, yaml.safe_load_all(rendered.stdout)))


@pytest.fixture
def containers(objects):
    pods = (each for each in objects if each["kind"] != "Service")
    return {p["metadata"]["name"]: p["spec"]["template"]["spec"]["containers"][0] for p in pods}


def test_it_lints_and_fits_the_schemas_of_kubernetes(objects):
    assert helm("lint", "--strict", CHART, "--set", VALUES).returncode == 0
    assert sorted(each["kind"] for each in objects) == [
        "Job",
        *["Service"] * 2,
        *["StatefulSet"] * 2,
    ]
    for each in objects:
        kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize(
    ("change", "named"),
    [("image=", "image"), ("adminUrl=http://a", "adminUrl"), ("gateway.replica=3", "replica")],
)
def test_a_missing_or_misspelt_value_is_named(change, named):
    assert named in helm("template", CHART, "--set", VALUES, "--set", change).stderr


def test_its_commands_and_variables_are_remits(containers):
    for container in containers.values():
        command, words = cli, list(container["args"])
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        command.make_context("remit", words)
        assert {each["name"] for each in container.get("env", ())} <= set(VARIABLES)


def test_each_part_gets_only_its_own_secrets(containers):
    given = {
        name: [source["secretRef"]["name"] for source in container["envFrom"]]
        for name, container in containers.items()
    }
    assert given == {
        "remit-migrate": ["remit-migrate"],
        "remit-gateway": ["remit-runtime"],
        "remit-admin": ["remit-runtime", "remit-admin"],
    }
