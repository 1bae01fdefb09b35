"""What the sandbox needs of the gateway and the catalog, kept out of every command's start.

As a program:

tunnel SESSION_FILE CLIENT CONVERSATION INSTALLS URL
                                               may confined code connect? If not, say why.
mask                                           the JSON on standard input, without its secrets
survey WRITES_GIT STATE FOLDER...              what must a sandbox hide and guard there?
"""

import json
import os
import sys
from functools import cache

from remit.sdk import sessionfile
from remit.sdk.client import Client, Decision, deciding, reporting
from remit.sdk.errors import RemitError
from remit.sdk.stream import MaskedStream


def masked_stream(session_file: str, receipt: str, *import_path: str) -> MaskedStream:
    """The launcher starts without the libraries that a DPoP key or masking needs."""
    sys.path += (folder for folder in import_path if folder.endswith("-packages"))
    call = Decision("allow", receipt=receipt, mask=True)
    gateway = cache(lambda: Client(sessionfile.load(session_file)))

    def mask(text: str) -> str:
        try:
            answer = gateway().run(reporting(call, None, text))
        except RemitError:
            # It is down, or a client's own sandbox leaves no way to it.
            answer = {}
        return str(answer.get("output", text) if answer else masked_here(text))

    return MaskedStream(mask)


def masked_here(value: object) -> object:
    """Without the gateway, all is found but the secrets that only it knows by value."""
    from remit.catalog.masking.masker import Masker

    return Masker().value(value, set())


def mask() -> int:
    print(json.dumps(masked_here(json.load(sys.stdin))))
    return 0


def tunnel(session_file: str, client: str, conversation: str, installs: str, url: str) -> int:
    """To a command that installs nothing, a registry is one more place to send data to."""
    from remit.host.confinement.registries import authority, remembered_registry_hosts

    memory = f"{sessionfile.state_folder(session_file)}/sandbox/registries"
    registries = remembered_registry_hosts(memory, dict(os.environ)) if installs == "1" else []
    question = {
        "upstream": client,
        "tool": "network/registry" if authority(url) in registries else "network/connect",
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


def survey(writes_git: str, state: str, *folders: str) -> int:
    from remit.host.confinement import survey

    print(json.dumps(survey.survey(folders, writes_git == "1", state)))
    return 0


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
