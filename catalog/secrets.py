"""The files and variables that hold secrets. Policies, confinement and masking all read this."""

import re
from collections.abc import Callable
from fnmatch import translate

# Files, or folders with all that is in them. `hold-credentials` names each.
CREDENTIAL_PLACES = (
    *("~/.ssh", "~/.gnupg", "~/.password-store", "~/.aws", "~/.azure", "~/.config/gcloud"),
    *("~/.oci", "~/.kube/config", "~/.docker/config.json", "~/.netrc", "~/.git-credentials"),
    *("~/.config/gh/hosts.yml", "~/.npmrc", "~/.pypirc", "~/.gem/credentials"),
    *("~/.cargo/credentials", "~/.cargo/credentials.toml", "~/.m2/settings.xml"),
    *("~/.terraform.d/credentials.tfrc.json", "~/.vault-token", "~/.pgpass", "~/.my.cnf"),
    *("~/.claude/.credentials.json", "~/.codex/auth.json", "~/Library/Keychains"),
    *("~/.local/share/keyrings", "/etc/shadow", "/root/.ssh"),
)
_BROWSERS = ("google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera")
_MAC_BROWSERS = ("Google/Chrome", "Chromium", "BraveSoftware", "Microsoft Edge", "Firefox", "Arc")
# Likewise, for `hold-secrets`: browsers' cookies and passwords, shell history, other tools' tokens.
PRIVATE_PLACES = (
    *(f"~/.config/{browser}" for browser in _BROWSERS),
    *(f"~/Library/Application Support/{browser}" for browser in _MAC_BROWSERS),
    *("~/.mozilla", "~/.config/mozilla", "~/.librewolf", "~/.thunderbird", "~/snap/firefox"),
    *("~/snap/chromium", "~/.var/app/org.mozilla.firefox", "~/.var/app/com.google.Chrome"),
    *("~/Library/Cookies", "~/Library/Safari", "~/Library/Containers/com.apple.Safari"),
    *("~/.bash_history", "~/.zsh_history", "~/.zsh_sessions", "~/.bash_sessions"),
    *("~/.local/share/fish/fish_history", "~/.local/share/atuin", "~/.claude/shell-snapshots"),
    *("~/.gemini/oauth_creds.json", "~/.config/github-copilot", "~/.config/glab-cli"),
    *("~/.config/hub", "~/.config/git/credentials", "~/.config/op", "~/.config/sops"),
    *("~/.config/rclone", "~/.config/doctl", "~/.config/stripe", "~/.config/.wrangler"),
    *("~/.config/containers/auth.json", "~/.config/pypoetry/auth.toml", "~/.fly/config.yml"),
    *("~/.cache/huggingface/token", "~/.kaggle", "~/.pulumi/credentials.json", "~/.s3cfg"),
    *("~/.boto", "~/.databrickscfg", "~/.config/composer/auth.json", "~/.composer/auth.json"),
    *("~/.gradle/gradle.properties", "~/.bundle/config", "~/.hex/hex.config"),
    *("~/.railway/config.json", "~/.supabase/access-token", "~/.config/netlify", "~/.sentryclirc"),
    *("~/.local/share/com.vercel.cli", "~/.config/configstore/firebase-tools.json"),
    *(f"~/Library/Application Support/{tool}" for tool in ("com.vercel.cli", "doctl", "glab-cli")),
    *("~/Library/Preferences/.wrangler", "~/Library/Preferences/netlify"),
    *("~/.local/share/opencode/auth.json", "~/.pi/agent/auth.json"),
    *("~/.claude.json", "~/.claude.json.backup", "~/.claude/backups"),
    *("~/.Xauthority", "~/.ICEauthority", "~/.pki/nssdb", "~/.local/share/kwalletd"),
    *("/etc/gshadow", "/etc/ssl/private", "/run/secrets", "/var/run/secrets"),
)
SECRET_PLACES = (*CREDENTIAL_PLACES, *PRIVATE_PLACES)

# Globs for a file's own name, in any folder and any letter case.
SECRET_NAMES = (
    *(".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", "*.env.local", "*.env.bak"),
    *(".dev.vars", ".dev.vars.*", ".flaskenv", ".secrets", ".secrets.*", ".vault-token"),
    *("*.tfstate", "*.tfstate.*", ".vault_pass*", ".vault-pass*", "kubeconfig", "*.kubeconfig"),
    *(".netrc", "_netrc", ".git-credentials", ".pypirc", ".pgpass", ".htpasswd", ".s3cfg"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "master.key"),
    *("*.p12", "*.pfx", "*.jks", "*.ppk", "*.kdbx", "*.keytab", "client_secret*.json"),
    *(".*_history", ".histfile", ".zhistory", "fish_history", "consolehost_history.txt"),
    *("cookies.sqlite", "cookies.binarycookies", "key4.db", "login data"),
)
# These are as often harmless. Where the file can be read, it counts only if it holds a credential.
DOUBTFUL_NAMES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".envrc", "*.tfvars", "*.tfvars.json", "*.pem", "*.key"),
    *("credentials.json", "service-account*.json", "service_account*.json", "*-adminsdk-*.json"),
    *("serviceaccount*.json", "secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml"),
    *("local.settings.json", ".sentryclirc", "wp-config.php"),
)
# Templates, and source code that is only named like a secret file.
HARMLESS_NAMES = (
    *("*example*", "*sample*", "*template*", "*.dist", "*.tpl", "*.tmpl", "*.schema", "*.defaults"),
    *("*.md", "*.ts", "*.js", "*.mjs", "*.cjs", "*.py", "*.go", "*.lock.info", ".secrets.baseline"),
)

# Words of a variable's name, which underscores separate.
SECRET_WORDS = (
    *("TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIAL"),
    *("CREDENTIALS", "CREDS", "KEY", "APIKEY", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "DSN"),
    *("JWT", "BEARER", "WEBHOOK"),
)
# Globs for a whole name.
SECRET_VARIABLES = (
    *("*PASSWORD", "*TOKEN", "*SECRET", "*_PWD", "*CONNECTION_STRING", "*DATABASE_UR[LI]"),
    *("*DB_UR[LI]", "*REDIS_UR[LI]", "MONGO*_UR[LI]", "POSTGRES*_UR[LI]", "*MYSQL_URL", "AMQP_URL"),
)
# They say where a secret is, or something about it.
HARMLESS_VARIABLES = (
    *("*_FILE", "*_PATH", "*_DIR", "*_SOCK", "*_NAME", "*_TYPE", "*_MODE", "*_ENABLED", "*_COUNT"),
    *("*_LIMIT", "*_TTL", "*_HOST", "*_PORT", "*_USER", "*_METHOD", "*_PROVIDER", "*_DOMAIN"),
    *("*PUBLIC_KEY", "*PUBLISHABLE_KEY", "*CACHE_KEY", "*PROJECT_KEY", "*ISSUE_KEY", "*AUTH_URL"),
    *("GIT_CONFIG_KEY_*", "GOOGLE_APPLICATION_CREDENTIALS", "KEY", "PASS", "PAT"),
)


def _any_of(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """A test for lower-case names. Most globs are a plain name or ending, which is far quicker."""
    globs = tuple(map(str.lower, globs))
    names = {glob for glob in globs if not _WILD.search(glob)}
    endings = tuple(glob[1:] for glob in globs if glob[0] == "*" and not _WILD.search(glob, 1))
    rest = (glob for glob in globs if glob not in names and glob[1:] not in endings)
    pattern = re.compile("|".join(map(translate, rest)) or "(?!)")
    return lambda name: name in names or name.endswith(endings) or bool(pattern.match(name))


_WILD = re.compile(r"[*?\[]")
_either_name, _harmless_name = _any_of(SECRET_NAMES + DOUBTFUL_NAMES), _any_of(HARMLESS_NAMES)
_certain_name = _any_of(SECRET_NAMES)
_variable, _harmless_variable = _any_of(SECRET_VARIABLES), _any_of(HARMLESS_VARIABLES)


def is_secret_name(name: str) -> bool:
    """Whether a file of this name, in any folder, may hold secrets."""
    return _either_name(name := name.lower()) and not _harmless_name(name)


def aims_at_secret(glob: str) -> bool:
    """Whether a glob spells such a name, as `.env*` and `**/*.tfstate` do."""
    last = glob.removesuffix("/**").rpartition("/")[2]
    return not glob.startswith("!") and is_secret_name(last.replace("*", ""))


def is_doubtful_name(name: str) -> bool:
    return is_secret_name(name) and not _certain_name(name.lower())


def is_secret_variable(name: str) -> bool:
    worded = not set(name.upper().split("_")).isdisjoint(SECRET_WORDS)
    return (worded or _variable(name.lower())) and not _harmless_variable(name.lower())
