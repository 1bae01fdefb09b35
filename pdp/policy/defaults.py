"""The policies that a new tenant starts with. They only ever hold a call: none permits one."""

from hashlib import sha256

from remit.catalog import git_records
from remit.catalog.secrets import CREDENTIAL_PLACES, PRIVATE_PLACES
from remit.pdp.config.model import Policy


def _listed(places: tuple[str, ...]) -> str:
    return ",\n".join(f'    Resource::"{place}"' for place in places)


_CREDENTIALS = """\
@id("home")
@escalate
@reason("It touches a place where credentials are kept.")
forbid (principal, action, resource)
when {
  resource.access != "list" &&
  resource in [
PLACES
  ]
};

// The whole of somebody's home folder, wherever `~` is.
@id("any-home")
@escalate
@reason("It touches a place where credentials are kept.")
forbid (principal, action, resource)
when {
  resource.access != "list" && !resource.named &&
  (resource.id like "/home/*/.ssh" || resource.id like "/Users/*/.ssh")
}
unless { resource.id like "/*/*/*/.ssh" };

@id("processes")
@escalate
@reason("It reads the environment or memory of a running program, where credentials are kept.")
forbid (principal, action, resource)
when {
  resource.access != "list" &&
  (resource.id like "/proc/*/environ" || resource.id like "/proc/*/mem")
};

// Any folder could hold these names, so they count only when a call names them.
@id("by-name")
@escalate
@reason("It names a file that usually holds credentials.")
forbid (principal, action, resource)
when {
  resource.named && resource.kind == "file" && resource.access != "list" &&
  (resource.id like "*/.ssh" || resource.id like "*/.ssh/*" ||
   resource.id like "*/.gnupg" || resource.id like "*/.gnupg/*" ||
   resource.id like "*/.aws" || resource.id like "*/.aws/*" ||
   resource.id like "*/.azure" || resource.id like "*/.azure/*" ||
   resource.id like "*/.config/gcloud" || resource.id like "*/.config/gcloud/*" ||
   resource.id like "*/.kube" || resource.id like "*/.kube/config" ||
   resource.id like "*/.docker/config.json" || resource.id like "*/.config/gh/hosts.yml" ||
   resource.id like "*/.netrc" || resource.id like "*/.git-credentials" ||
   resource.id like "*/.pypirc" || resource.id like "*/.pgpass" ||
   resource.id like "*/id_rsa" || resource.id like "*/id_ecdsa" ||
   resource.id like "*/id_ed25519")
};

@id("dotenv")
@escalate
@reason("It reads a .env file, which usually holds credentials.")
forbid (principal, action, resource)
when {
  resource.named && resource.kind == "file" &&
  ["read", "send", "use"].contains(resource.access) &&
  (resource.id like "*/.env" || resource.id like "*/.env.*")
}
unless {
  resource.id like "*.example" || resource.id like "*.sample" ||
  resource.id like "*.template" || resource.id like "*.dist"
};
""".replace("PLACES", _listed(CREDENTIAL_PLACES))

_SECRETS = """\
@id("shown")
@escalate
@reason("It would show a secret file or variable.")
forbid (principal, action, resource)
when { resource.secret && ["read", "send"].contains(resource.access) }
unless { DOTENV };

@id("handed")
@escalate
@reason("It hands a secret file to a program.")
forbid (principal, action, resource)
when { resource.secret && resource.access == "use" }
unless { DOTENV };

@id("replaced")
@escalate
@reason("It overwrites or deletes a secret file.")
forbid (principal, action, resource)
when { resource.secret && ["write", "delete"].contains(resource.access) };

@id("private")
@escalate
@reason("It touches a browser's data, shell history or a tool's sign-in.")
forbid (principal, action, resource)
when {
  resource.access != "list" && !resource.secret &&
  resource in [
PLACES
  ]
};
""".replace("PLACES", _listed(PRIVATE_PLACES)).replace(
    "{ DOTENV }",
    """{
  // hold-credentials asks about these.
  resource.id like "*/.env" || resource.id like "*/.env.*"
}""",
)

_OUTSIDE = """\
@id("change")
@escalate
@reason("It changes something outside the workspace.")
forbid (principal, action, resource)
when {
  resource.kind == "file" && resource.named && !resource.in_workspace &&
  (["write", "delete"].contains(resource.access) ||
   // A tool that destroys, and does not say what it does to which path.
   (resource.access == "use" && context.effects.contains("destroys") && context.programs.isEmpty()))
};

// A port on this machine may be a tunnel to any server.
@id("database")
@escalate
@reason("It changes a table on a database server, which Remit cannot undo.")
forbid (principal, action, resource)
when {
  resource.kind == "table" && resource.access == "write" &&
  context.programs.containsAny(["psql", "pgcli", "mysql", "mariadb", "mycli"])
};
"""

_MACHINE = """\
@id("root")
@escalate
@reason("It runs as another user, such as root.")
forbid (principal, action, resource)
when { resource.kind == "machine" && resource.id like "machine:root" };

@id("packages")
@escalate
@reason("It installs or removes programs for the whole machine or account.")
forbid (principal, action, resource)
when { resource.kind == "machine" && resource.id like "machine:packages" };

@id("agents")
@escalate
@reason("It starts or steers an agent whose calls do not count as this session's.")
forbid (principal, action, resource)
when { resource.kind == "machine" && resource.id like "machine:agents" };

@id("hooks")
@escalate
@reason("It writes a skill, agent or command that may run things without asking.")
forbid (principal, action, resource)
when { resource.kind == "machine" && resource.id like "machine:hooks" };
"""

_GIT_RECORDS = (
    *git_records.FILES,
    *(f"{name}{below}" for name in git_records.FOLDERS for below in ("", "/*")),
)
_RUNS_LATER = """\
@id("home")
@escalate
@reason("It changes a file that is run later, outside this session.")
forbid (principal, action, resource)
when {
  (resource.access == "write" || (resource.access == "use" && resource.named)) &&
  resource in [
    Resource::"~/.profile", Resource::"~/.bashrc", Resource::"~/.bash_profile",
    Resource::"~/.bash_login", Resource::"~/.bash_logout", Resource::"~/.bash_aliases",
    Resource::"~/.zshrc", Resource::"~/.zshenv", Resource::"~/.zprofile", Resource::"~/.zlogin",
    Resource::"~/.config/fish", Resource::"~/.gitconfig", Resource::"~/.config/git",
    Resource::"~/.config/autostart", Resource::"~/.config/systemd",
    Resource::"~/Library/LaunchAgents", Resource::"~/.claude.json",
    Resource::"~/.claude/settings.json", Resource::"~/.codex/config.toml",
    Resource::"~/.cursor/mcp.json", Resource::"~/.gemini/settings.json",
    Resource::"/etc/profile", Resource::"/etc/profile.d", Resource::"/etc/bash.bashrc",
    Resource::"/etc/crontab", Resource::"/etc/cron.d", Resource::"/etc/cron.hourly",
    Resource::"/etc/cron.daily", Resource::"/var/spool/cron", Resource::"/etc/systemd",
    Resource::"/Library/LaunchAgents", Resource::"/Library/LaunchDaemons"
  ]
};

// Any folder could hold these names, so they count only when a call names them.
@id("by-name")
@escalate
@reason("It changes a file that is run later, outside this session.")
forbid (principal, action, resource)
when {
  resource.named && resource.kind == "file" && ["write", "use"].contains(resource.access) &&
  (resource.id like "*/.git/hooks" || resource.id like "*/.git/hooks/*" ||
   resource.id like "*/.git/config" || resource.id like "*/.git/*config.worktree" ||
   resource.id like "*/.git/modules/*" || resource.id like "*/.husky/*" ||
   (resource.id like "*/.git" && resource.access == "write") ||
   resource.id like "*/.envrc" || resource.id like "*/.profile" ||
   resource.id like "*/.bashrc" || resource.id like "*/.bash_profile" ||
   resource.id like "*/.zshrc" || resource.id like "*/.zshenv" ||
   resource.id like "*/.zprofile" || resource.id like "*/.gitconfig" ||
   resource.id like "*/.mcp.json" || resource.id like "*/mcp.json" ||
   resource.id like "*/mcp_config.json" || resource.id like "*/claude_desktop_config.json" ||
   resource.id like "*/.claude.json" || resource.id like "*/.claude/settings*.json" ||
   resource.id like "*/.codex/config.toml" || resource.id like "*/.gemini/settings.json" ||
   resource.id like "*/.vscode/tasks.json")
};

@id("hook-scripts")
@escalate
@reason("It changes a script that a client or git runs by itself, outside the sandbox.")
forbid (principal, action, resource)
when {
  resource.named && resource.kind == "file" && resource.access == "write" &&
  (resource.id like "*/.claude/hooks/*" || resource.id like "*/.codex/hooks/*" ||
   resource.id like "*/.cursor/hooks/*" || resource.id like "*/.gemini/hooks/*" ||
   resource.id like "*/.githooks/*")
};

@id("git-records")
@escalate
@reason("It changes git's own records, which git obeys outside the sandbox.")
forbid (principal, action, resource)
when {
  resource.named && resource.kind == "file" && resource.access == "write" &&
  (RECORDS)
}
unless { resource.id like "*/.git/info/exclude" || resource.id like "*/.git/info/sparse-checkout" };
""".replace(
    "RECORDS", " ||\n   ".join(f'resource.id like "*/.git/{name}"' for name in _GIT_RECORDS)
)

_SENSITIVE_SEND = """\
@id("send")
@escalate
@reason("It sends outward, and this session has read both untrusted content and sensitive data.")
forbid (principal, action, resource)
when {
  context.effects.contains("sends") &&
  context.provenance.state != "clean" &&
  // Ranks count from 0, so this is CONFIDENTIAL and above in both built-in hierarchies.
  (context.session.highest_rank >= 2 ||
   // The history ends before this call, which may itself read what it sends.
   (resource.label.rank >= 2 && ["read", "use"].contains(resource.access)))
};
"""

_TRACED_TARGET = """\
@id("traced")
@escalate
@reason("It carries data to a target that came from untrusted content.")
forbid (principal, action, resource)
when {
  (context.effects.contains("sends") || !context.reversible) &&
  context.carries_data &&
  context.provenance.state == "traced"
};
"""

_CREDENTIAL_SEND = """\
@id("credential")
@escalate
@reason("It sends outward, and its arguments contain something that looks like a credential.")
forbid (principal, action, resource)
when { context.effects.contains("sends") && context.has_credential };
"""

DEFAULT_POLICIES = (
    Policy("hold-credentials", "Ask before a call touches well-known credentials.", _CREDENTIALS),
    Policy("hold-secrets", "Ask before a secret is shown, handed on or overwritten.", _SECRETS),
    Policy("hold-outside-workspace", "Ask before a change outside the workspace.", _OUTSIDE),
    Policy(
        "hold-machine",
        "Ask before sudo, global installs, other agents, and skills that carry hooks.",
        _MACHINE,
    ),
    Policy(
        "hold-runs-later",
        "Ask before a call changes start-up files, git hooks or MCP client configuration.",
        _RUNS_LATER,
    ),
    Policy(
        "guard-sensitive-send",
        "Ask before sending, once a session has read untrusted content and sensitive data.",
        _SENSITIVE_SEND,
    ),
    Policy(
        "guard-traced-target",
        "Ask before data goes to a target that untrusted content named.",
        _TRACED_TARGET,
    ),
    Policy("guard-credential-send", "Ask before a credential is sent outward.", _CREDENTIAL_SEND),
)

# The start of the SHA-256 of each default's text, as an earlier release had it.
_RELEASED = {
    ("hold-credentials", "3d33e400c50ef867"),
    ("hold-runs-later", "d37ab9a1d05f607a"),
    ("guard-sensitive-send", "17446a6ae398d21f"),
    ("guard-traced-target", "9af374ccb3048ebe"),
    ("guard-credential-send", "d3969fdc4b115053"),
}


def is_released(policy: Policy) -> bool:
    """Whether it is a default in force, worded as a release shipped it."""
    digest = sha256(policy.cedar.encode()).hexdigest()[:16]
    return (policy.name, digest) in _RELEASED and policy.enabled and not policy.expires
