import csv
import json

import pytest
from click.testing import CliRunner

from remit.api import printable
from remit.cli import COMMANDS, cli
from tests.support import ROOT, eventually
from tests.support.running import Remit

NO_TOKEN = {"REMIT_ADMIN_TOKEN": None}
CONFIG = """\
upstreams:
  - name: files
    command: [PYTHON, FILES, .]
    cwd: .
    env: {API_KEY: "${PLANTED}"}
    tools:
      write_file: {tier: internal_modify, arguments: {path: path}}
agents:
  - {name: writer, trust: certified, caps: none, escalate_at: internal_modify}
policies:
  - name: all
    cedar: permit (principal, action, resource);
settings: {hold_seconds: 0}
"""


@pytest.fixture(scope="module")
def work(remit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    text = CONFIG.replace("PYTHON", json.dumps(remit.program[0]))
    text = text.replace("FILES", json.dumps(str(ROOT / "remit" / "demo" / "files.py")))
    (folder / "remit.yaml").write_text(text)
    remit.run("apply", folder / "remit.yaml", env={"PLANTED": "hunter2-hunter2"})
    eventually(lambda: remit.api("GET", "/v1/config").json().get("pins"))
    return folder


def write(remit, session, name):
    answer = remit.call(session, "files__write_file", path=name, content="x")
    return answer.get("result", {}).get("_meta", {}).get("remit/decision", {})


def hold(remit, session, name):
    return eventually(lambda: write(remit, session, name).get("approval"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_exists(name):
    assert CliRunner().invoke(cli, [name, "--help"]).exit_code == 0


def test_an_export_has_no_secrets_and_applies_as_no_change(remit, work):
    exported = remit.run("export", env=NO_TOKEN).stdout
    assert "API_KEY" in exported and "hunter2" not in exported
    (work / "exported.yaml").write_text(exported)
    assert remit.run("apply", work / "exported.yaml", "--prune").stdout == "No changes.\n"


def test_a_dry_run_and_a_faulty_file_change_nothing(remit, work):
    before, file = remit.run("export").stdout, work / "more.yaml"
    file.write_text("people: [{id: ann}]\n")
    planned = remit.run("apply", file, "--dry-run", "--prune", env=NO_TOKEN).stdout
    assert "+ people ann" in planned and "- agents writer" in planned
    for text, line in [
        ("labels:\n  - prefix: /a/\n    hierarchy: nato\n    level: LOW\n", 5),
        ("policies:\n  - name: p\n    cedar: |\n      // fine\n      permit (oops);\n", 6),
    ]:
        file.write_text(f"people: [{{id: ann}}]\n{text}")
        assert f"more.yaml:{line}: " in remit.run("apply", file, check=False).stderr
    assert remit.run("export").stdout == before


def test_approve_reject_and_revoke(remit, work):
    session = json.loads(remit.run("session-start", "--agent", "writer", "--json").stdout)
    yes, no = hold(remit, session, "yes"), hold(remit, session, "no")
    listed = json.loads(remit.run("approvals", "list", "--json", env=NO_TOKEN).stdout)
    assert {yes, no} <= {approval["id"] for approval in listed}
    assert yes in remit.run("approvals", "list").stdout
    remit.run("approvals", "approve", yes)
    remit.run("approvals", "reject", no)
    write(remit, session, "yes")
    assert write(remit, session, "no")["outcome"] == "deny"
    assert (work / "yes").exists() and not (work / "no").exists()
    remit.run("revoke", session["delegation"])
    assert write(remit, session, "later")["outcome"] == "deny"
    assert remit.run("revoke", "../sessions?", check=False).returncode == 1


def test_without_the_admin_token_a_script_cannot_approve(remit, work):
    held = hold(remit, remit.session("writer"), "script")
    done = remit.run("approvals", "approve", held, "--wait", 1, check=False, env=NO_TOKEN)
    assert done.returncode == 1 and "Nobody confirmed" in done.stderr
    wrong = remit.run("approvals", "approve", held, check=False, env={"REMIT_ADMIN_TOKEN": "x"})
    assert "not the one" in wrong.stderr
    assert held in [approval["id"] for approval in remit.pending()]


async def test_a_person_confirms_a_command_in_the_browser(remit, work, admin_page):
    with Remit(remit.home, NO_TOKEN) as shell:
        shell.launch("session-start", "--agent", "writer", "--wait", 60)
        code, url = shell.wait_for(r"must show (\S+):\s+(\S+)\n").groups()
        await admin_page.goto(url)
        assert code in await admin_page.content(), remit.output
        await admin_page.get_by_role("button", name="Confirm").click()
        shell.wait_for("Authorization: Bearer ey")


def test_an_export_is_checked_elsewhere_and_opens_as_csv(remit, work, tmp_path):
    export, key = tmp_path / "audit.jsonl", tmp_path / "key.json"
    export.write_text(remit.run("audit", "export", env=NO_TOKEN).stdout)
    key.write_text(remit.run("audit", "key", env=NO_TOKEN).stdout)
    auditor = Remit(tmp_path / "nothing here")
    assert "intact" in auditor.run("audit", "verify", export, "--key", key).stdout
    export.write_text(export.read_text().replace("writer", "reader"))
    damaged = auditor.run("audit", "verify", export, "--key", key, check=False)
    assert damaged.returncode == 1 and "was changed" in damaged.stdout
    table = remit.run("audit", "export", "--format", "CSV", "--after", 1).stdout
    assert next(csv.DictReader(table.removeprefix("\ufeff").splitlines(True)))["seq"] == "2"


def test_following_prints_each_new_record_once(remit, work):
    with Remit(remit.home, NO_TOKEN) as shell:
        shell.launch("audit", "export", "--follow").wait_for('"seq":1,')
        shell.wait_for(remit.session("writer")["delegation"] + ".*\n")
        positions = [json.loads(line)["seq"] for line in shell.output.splitlines()]
    assert positions == list(range(1, len(positions) + 1))


def test_a_command_for_another_tenant_is_refused(remit):
    done = remit.run("audit", "verify", check=False, env={"REMIT_TENANT": "other"})
    assert done.returncode == 1 and "REMIT_TENANT is 'other'" in done.stderr


def test_text_from_elsewhere_cannot_drive_the_terminal():
    assert printable("é\x1b[2J\r\u202eb") == "é\\x1b[2J\\r\\u202eb"
