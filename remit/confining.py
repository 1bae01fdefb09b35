"""What the hook and the launcher start a process for, so that they need not load it themselves.

tunnel SESSION_FILE CLIENT CONVERSATION URL    may confined code connect? If not, say why.
survey WRITES_GIT FOLDER...                    what must a sandbox hide and guard there?
"""

import json
import os
import sys

from remit.host.confinement.registries import authority, remembered_registry_hosts
from remit.sdk import sessionfile
from remit.sdk.client import Client, deciding
from remit.sdk.errors import RemitError


def tunnel(session_file: str, client: str, conversation: str, url: str) -> int:
    memory = f"{sessionfile.state_folder(session_file)}/sandbox/registries"
    is_registry = authority(url) in remembered_registry_hosts(memory, dict(os.environ))
    question = {
        "upstream": client,
        "tool": "network/registry" if is_registry else "network/connect",
        "arguments": {"url": url},
        # Most programs give up on a silent proxy long before a person answers.
        "wait": 0,
        "launcher": True,
        "conversation": json.loads(conversation),
    }
    try:
        decision = Client(sessionfile.load(session_file)).run(deciding(question))
    except RemitError as error:
        print(error)
        return 1
    print(decision.message)
    return 0 if decision else 1


def survey(writes_git: str, *folders: str) -> int:
    from remit.host.confinement import survey

    print(json.dumps(survey.survey(folders, writes_git == "1")))
    return 0


if __name__ == "__main__":
    sys.exit(tunnel(*sys.argv[2:]) if sys.argv[1] == "tunnel" else survey(*sys.argv[2:]))
