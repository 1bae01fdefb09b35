"""Start-up files and tools' settings work in the sandbox, without the tokens in them."""

import pytest

from remit.host.dotfiles import redacted
from tests.workspace.desk import furnish

TOKEN = "ghp_" + "aB3dE5fG7" * 4


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("export JIRA_TOKEN=abc # mine\r\n", 'export JIRA_TOKEN="" # mine\r\n'),
        ("if x; then DB_PASSWORD='a $b' B=c; fi", 'if x; then DB_PASSWORD="" B=c; fi'),
        ('typeset -x MY_SECRET="a\\"b\nc"', 'typeset -x MY_SECRET=""'),
        ("set -gx A_KEY abc\nsetenv A_KEY abc", 'set -gx A_KEY ""\nsetenv A_KEY ""'),
        ("SETUVAR --export A_TOKEN:abc", 'SETUVAR --export A_TOKEN:""'),
        ('{"env": {"A_AUTH_TOKEN": "abc"}}', '{"env": {"A_AUTH_TOKEN": ""}}'),
        (f"alias g='gh --with {TOKEN}'", "alias g='gh --with '"),
        ('[url "https://me:abc@a.invalid/"]', '[url "https://a.invalid/"]'),
        (f"url = https://{TOKEN}@a.invalid/b", "url = https://a.invalid/b"),
    ],
)
def test_a_credential_is_left_out(text, shown):
    assert redacted(text) == shown


def test_what_holds_none_stays_as_it_is():
    text = (
        'export A_TOKEN="$(pass show a)" B_TOKEN=$A_TOKEN C_KEY=`cat k` SSH_KEY=~/.ssh/id\n'
        'export NVM_DIR="$HOME/.nvm" D_TOKEN= E_KEY=(a b); local key=abc\n'
        "url = ssh://git@a.invalid/b\nset -g fish_key_bindings vi\n"
    )
    assert redacted(text) == text


def test_a_login_shell_and_git_work_without_the_tokens(bench):
    files = {
        ".profile": 'export MINE="$HOME/dots"\n. "$MINE/more"\n. ~/.secrets\nsource ~/.bashrc\n',
        ".secrets": "ANY=hunter2\n",
        "dots/more": "export B_TOKEN=hunter2 SHADE=gr\xfcn\n",
        "dots/bashrc": "export A_TOKEN=hunter2\ngreet() { echo $SHADE; }\n",
        ".gitconfig": "[include]\n\tpath = ~/dots/git\n",
        "dots/git": '[url "https://me:hunter2@a.invalid/"]\n\tinsteadOf = a:\n',
        ".ssh/env": "C_TOKEN=hunter2\nprivate\n",
        ".zshrc": "source ~/.ssh/env\n",
    }
    (furnish(bench.home, files) / ".bashrc").symlink_to("dots/bashrc")
    bench.outside("git remote add a a:b; git remote add b https://me:hunter2@b.invalid/")
    line = "bash -lc greet; git ls-remote --get-url a; git remote get-url b; ls ~/.ssh"
    for writes_git in (False, True):
        done = bench.run(f"{line}; grep -rs hunter2 ~", writes_git=writes_git)
        assert done.stdout == "gr\xfcn\nhttps://a.invalid/b\nhttps://b.invalid/\n"
    assert bench.run("bash -lc true").stderr == ""
    assert bench.run("cat ~/.secrets", shown=[f"{bench.home}/.secrets"]).stdout == "ANY=hunter2\n"


def test_git_commits_a_tracked_start_up_file_whole(bench):
    furnish(bench.project, {"bashrc": "A_TOKEN=abc\n"})
    (bench.home / ".bashrc").symlink_to("project/bashrc")
    assert bench.run("cat bashrc").stdout == 'A_TOKEN=""\n'
    bench.run("git add bashrc && git commit -m one", writes_git=True)
    assert bench.outside("git show HEAD:bashrc") == "A_TOKEN=abc\n"


def test_yarn_gets_its_settings_without_the_logins(bench):
    files = {
        ".yarnrc.yml": "npmAuthToken: abc\nb: {npmAuthIdent: 'a b'}\nc: https://a:b@c.invalid\n",
        ".yarnrc": '"//a.invalid/:_authToken" "abc"\nregistry "https://monkey.invalid"\n',
        ".netrc": "machine a.invalid password abc\n",
    }
    furnish(bench.home, files)
    assert bench.run("cd; cat .yarnrc.yml .yarnrc .netrc").stdout == (
        'npmAuthToken: ""\nb: {npmAuthIdent: ""}\nc: https://c.invalid\n'
        '"//a.invalid/:_authToken" ""\nregistry "https://monkey.invalid"\n'
    )
