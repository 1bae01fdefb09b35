"""Arguments and settings that are themselves code: scripts, SQL, variables, git's settings."""

import re

from remit.catalog.programs.arguments import HOLE, UNKNOWN, Word
from remit.catalog.programs.guesses import URL, guess, guess_in_code
from remit.catalog.programs.names import script_acts
from remit.catalog.programs.places import confine_made_records
from remit.catalog.programs.scripts import MAX_SCRIPT_LENGTH, awk_files, sed_files
from remit.catalog.programs.site import Site
from remit.catalog.tiers import ActionTier

_COMMAND_VARIABLES = re.compile(
    r"(?:\w+_)?(?:PAGER|EDITOR|ASKPASS|RSH)|MANPAGER|VISUAL|BROWSER|PROMPT_COMMAND"
    r"|GIT_(?:EXTERNAL_DIFF|SSH|SSH_COMMAND|PROXY_COMMAND)|KUBECTL_EXTERNAL_DIFF|RUSTC_WRAPPER"
)
_LOADING_VARIABLES = re.compile(
    r"LD_(?:PRELOAD|AUDIT)|DYLD_INSERT_LIBRARIES|BASH_ENV|BASH_(?:FUNC_.*|CMDS|ALIASES)|ZDOTDIR"
    r"|GIT_CONFIG_(?:PARAMETERS|KEY_\d+)|GIT_EXEC_PATH|LESS(?:OPEN|CLOSE)|PERL5(?:OPT|DB)"
    r"|TAR_OPTIONS|ZIPOPT|MANOPT|PYTHON(?:STARTUP|INSPECT)|GCONV_PATH|(?i:npm_config_script_shell)"
    r"|(?:chpwd|periodic|precmd|preexec|zsh\w+)_functions"
)
# These load code only with certain values.
_OPTION_VARIABLES = re.compile(
    r"(?:NODE_OPTIONS|RUBYOPT)=(?:.*\s)?(?:-r|--require|--import|--(?:experimental-)?loader)"
    r"|_?JAVA_(?:TOOL_)?OPTIONS=.*-(?:java)?agent|GOFLAGS=.*exec|PS[0-4]=.*[`$]\(?[^\w{]"
    r"|PS[0-4]=.*`|ENV=.*/|LESS=.*[+!]|MAKEFLAGS=.*(?:--eval|SHELL)",
    re.S,
)
_SEARCH_VARIABLES = re.compile(
    r"PATH|(?:DY)?LD_LIBRARY_PATH|HOME|XDG_CONFIG_HOME|RIPGREP_CONFIG_PATH"
    r"|DOCKER_CONFIG|HELM_(?:PLUGINS|DATA_HOME)|XDG_DATA_HOME|GNUPGHOME|LESSKEY\w*|ACKRC"
    r"|GIT_(?:CONFIG(?:_GLOBAL|_SYSTEM)?|TRACE\w*|TEMPLATE_DIR)"
)
# These turn a client to another machine, unless they name a socket.
_HOST_VARIABLES = re.compile(
    r"(?:(?:DOCKER|CONTAINER|MYSQL)_HOST|DOCKER_CONTEXT|PG(?:HOST|HOSTADDR|SERVICE))=(?!/|unix:|$)"
)
# The sandbox reaches no such server. A name without a dot is a container's, or only a placeholder.
_FAR_DATABASE = re.compile(
    r"(?:jdbc:)?(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|sqlserver|libsql)(?:\+\w+)?://"
    r"(?:[^/@]*@)?(?![^/@]*@|127\.|0\.0\.0\.0|(?:[\w-]+\.)*example\.)"
    r"(?:[\w-]+\.)+(?!localhost|internal|invalid|example|test\b)[\w-]+(?:[:/?;]|\Z)"
)
# These tell a client which server to trust or ask, or where its settings are.
_STEERING_VARIABLES = re.compile(
    r"(?i:\w*_proxy|npm_config_\w*(?:registry|config|prefix|global))|KUBECONFIG|GO(?:NO)?PROXY"
    r"|(?:GH|GLAB|GITLAB|GIT|AWS|CLOUDSDK|AZURE|HELM|CURL|SSL|PIP|UV|YARN|BUN|CARGO|VAULT)_\w*"
    r"(?:HOST|URL|INDEX|CONFIG|(?<!PRO)FILE|DIR|HOME|REGISTR|ENDPOINT|ADDR|SERVER|PLUGIN|PYTHON_|LINKS)\w*"
    r"|GIT_DIR|GH_REPO|WGETRC|CLOUDSDK_PYTHON|PYTHON(?:HOME|USERBASE)|NODE_PATH|HOSTALIASES"
)
# Whatever is planted there runs confined, like the rest of an install.
_CACHE_VARIABLES = re.compile(r"(?:PIP|UV|YARN|BUN|CARGO)_\w*(?:CACHE_|TARGET_|TMP)DIR")
_PATH_VARIABLES = re.compile(r"KUBECONFIG|\w+_(?:FILE|CREDENTIALS)|REMIT_HOME")
# Bash evaluates a subscript, substitutions included, wherever a text is used as a number.
_SUBSCRIPT = re.compile(r"\w\[")

_PART_OF_AN_INSTALL = ("gradlew", "mvnw", "activate", "env", "nvm", "conda", "sdkman-init")

_GIT_COMMAND_SETTINGS = re.compile(
    r"core\.(?:pager|editor|sshcommand|fsmonitor|askpass|gitproxy)|pager\..+|sequence\.editor"
    r"|diff\.external|.+\.(?:textconv|command|cmd|driver|clean|smudge|process|program|helper)"
    r"|.+\.(?:uploadpack|receivepack|difffilter|packobjectshook)"
)
_GIT_PLAIN_SETTINGS = re.compile(
    r"(?!.*(?:file|template|outputdirectory|twohead|octopus|tool|hook)$)"
    r"(?:user|author|committer|color|advice|log|status|format|i18n|column|grep|blame|pull|rebase"
    r"|commit|tag|safe|gc|merge|diff)\.[\w.]+|init\.defaultbranch|push\.(?:default|autoset\w+)"
    r"|core\.(?:quotepath|autocrlf|eol|filemode|ignorecase|abbrev|whitespace|longpaths|safecrlf)"
    r"|protocol\.version|http\.(?:postbuffer|version|lowspeed\w+)"
)
_BOOLEANS = ("", "true", "false", "0", "1", "yes", "no", "on", "off")

_READING_CLIENT_COMMAND = re.compile(
    r"^[ \t]*+(?:\\(?:d[A-Za-z]{0,3}|l|list|x|q|z|timing|conninfo|pset|c|connect|echo)\+?"
    r"|\.(?:tables|schema|fullschema|indexes|indices|databases|dump|headers?|mode|width|timer"
    r"|quit|exit|show|dbinfo))(?:[ \t][\w .*%-]*+)?;?$|\\G(?=[ \t;]*+$)",
    re.M,
)
_SQL_STRING = re.compile(r"'[^'\n]*+'")
_CLIENT_COMMAND = re.compile(r"\\|^[ \t]*+(?:\.[a-z]|(?:system|source|pager|tee)\s)", re.M | re.I)


def run_script(word: Word, source: str, site: Site) -> None:
    """Run a file. The project's own is ordinary work; one from elsewhere is unknown."""
    findings = site.shell.findings
    if URL.match(word.text):
        site.url(word, source)
    if URL.match(word.text) or word.text == "-" or word.text.startswith(("/dev/", "/proc/")):
        findings.opaque("piped_code", source)
        return
    if not word.literal or word.pattern:
        findings.opaque("computed_command", source)
    site.path(word, "use", source)
    if source:
        findings.ran(word.text.rpartition("/")[2].replace(HOLE, "?"))
    findings.note(ActionTier.INTERNAL_MODIFY, "runs_script", source)
    # `./deploy.sh` admits to as much as `make deploy` does.
    name = word.text.rpartition("/")[2]
    findings.consequences.has_script |= name.partition(".")[0] not in _PART_OF_AN_INSTALL
    if script_acts(name):
        findings.note(ActionTier.EXTERNAL_COMMS, "acting_word", source)
    identities = site.identities(word)
    if not site.shell.authored.isdisjoint(identities):
        findings.opaque("fresh_script", source)
    elif not identities or not all(map(site.is_in_project, identities)):
        findings.note(site.shell.setting.floor, "outside_script", source)


def run_code(word: Word, source: str, site: Site) -> None:
    site.shell.findings.opaque("inline_code", source)
    guess_in_code(word.text, source, site)


def run_editing_script(language: str, word: Word, source: str, site: Site) -> None:
    files = None
    if word.known and len(word.text) <= MAX_SCRIPT_LENGTH:
        site.shell.spend(len(word.text) // 4)
        files = sed_files(word.text) if language == "sed" else awk_files(word.text)
    if len(word.text) > MAX_SCRIPT_LENGTH:
        site.path(UNKNOWN, "use", source)
    if files is None:
        run_code(word, source, site)
    for access, path in files or ():
        site.path(Word(path), access, source, authored=access == "write")


def run_sql(word: Word, dialect: str, source: str, site: Site) -> None:
    from remit.catalog.sql import classify_sql

    findings = site.shell.findings
    text = _READING_CLIENT_COMMAND.sub(";", word.text)
    if not word.known or (word.computed and word.pattern):
        findings.opaque("computed_command", source)
        text = text.replace(HOLE, "0")
    elif _CLIENT_COMMAND.search(_SQL_STRING.sub("", text)):
        run_code(word, source, site)
        return
    if text.strip("; \t\n"):
        site.shell.spend(100)
        for folder in site.folders:
            cwd = None if HOLE in (folder or "") else folder
            classify_sql(text, dialect, findings, cwd=cwd, home=site.shell.setting.home)


def apply_patch(word: Word, source: str, site: Site) -> None:
    from remit.catalog.patches import classify_patch

    if not word.known or any(HOLE in (folder or "") for folder in site.folders):
        site.shell.findings.opaque("computed_command", source)
        return
    for folder in site.folders:
        site.shell.spend(100)
        classify_patch(word.text, folder, site.shell.setting.home, site.shell.findings)


def hides_code(word: Word) -> bool:
    subscript = "[" in word.text and _SUBSCRIPT.search(word.text)
    rest = word.text[subscript.end() :] if subscript else ""
    return "$(" in rest or "`" in rest


def set_variable(name: str, value: Word, site: Site) -> None:
    """Judge a variable as though it were exported and every program that obeys it ran."""
    findings = site.shell.findings
    # `GH_REPO` steers only when it starts with a host.
    is_named = name == "GH_REPO" and re.fullmatch(r"[\w-]+/[\w.-]+", value.text)
    is_harmless = is_named or _CACHE_VARIABLES.fullmatch(name)
    findings.consequences.steered |= bool(_STEERING_VARIABLES.fullmatch(name)) and not is_harmless
    if hides_code(value):
        findings.opaque("computed_command")
    if _COMMAND_VARIABLES.fullmatch(name):
        site.shell.run_text(value, "a variable", site)
    elif _LOADING_VARIABLES.fullmatch(name) or _OPTION_VARIABLES.match(f"{name}={value.text}"):
        findings.opaque("loads_code", "a variable")
        guess(value, "a variable", site)
    elif name == "PYTHONPATH":
        # Some cloud clients are written in Python.
        findings.consequences.confine()
    elif _SEARCH_VARIABLES.fullmatch(name):
        findings.note(ActionTier.INTERNAL_MODIFY, "changes_programs", "a variable")
    elif _HOST_VARIABLES.match(f"{name}={value.text}"):
        findings.note(ActionTier.EXTERNAL_COMMS, "sends", "a variable")
        guess(value if URL.match(value.text) else Word(f"tcp://{value.text}"), "a variable", site)
    elif _FAR_DATABASE.match(value.text[:1024]) and not site.elsewhere:
        findings.note(ActionTier.EXTERNAL_COMMS, "sends", "a variable")
        # Whatever code the line runs needs that server, so none of it can be confined apart.
        findings.consequences.host_needs += 1
        findings.consequences.unread += 1
        guess(Word(value.text.removeprefix("jdbc:")), "a variable", site)
    elif name in ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE"):
        site.path(value, "read", "a variable", subtree=True)
        if name != "GIT_WORK_TREE":
            # It is read from whichever folder git later runs in.
            confine_made_records(value if value.text.startswith("/") else UNKNOWN, site)
    elif name in ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        site.path(value, "write", "a variable")
        site.confine()
    elif _PATH_VARIABLES.fullmatch(name) and value.known:
        guess(value, "a variable", site, subtree=True)


def save_git_setting(name: Word, value: Word, is_global: bool, source: str, site: Site) -> None:
    """Judge `git config name value`. Most settings can make git run something later."""
    site.shell.findings.note(ActionTier.INTERNAL_MODIFY, "modifies", source)
    site.shell.findings.consequences.writes_git |= not (is_global or site.elsewhere)
    key = name.text.lower()
    if key in ("blame.ignorerevsfile", "commit.template") and not is_global:
        site.path(value, "read", source)
    elif (
        is_global or _GIT_COMMAND_SETTINGS.fullmatch(key) or not _GIT_PLAIN_SETTINGS.fullmatch(key)
    ):
        home = site.environment.get("HOME", UNKNOWN).text
        site.path(Word(f"{home}/.gitconfig" if is_global else ".git/config"), "write", source)


def set_git_setting(word: Word, source: str, site: Site) -> None:
    """Judge `git -c name=value`."""
    name = word.text.partition("=")[0].lower()
    value = word.after(len(name) + 1)
    if _GIT_COMMAND_SETTINGS.fullmatch(name):
        if value.text.lower() not in _BOOLEANS:
            site.shell.run_text(value.after(value.text.startswith("!")), source, site)
    elif name == "core.hookspath":
        if value.text != "/dev/null":
            run_script(value, source, site)
    elif name.startswith(("alias.", "include", "protocol.ext", "protocol.allow")) or HOLE in name:
        site.shell.findings.opaque("loads_code", source)
        if value.text.startswith("!"):
            site.shell.run_text(value.after(1), source, site)
    elif not _GIT_PLAIN_SETTINGS.fullmatch(name):
        site.shell.findings.note(site.shell.setting.floor, "unknown_usage", source)
