"""Why a text names no resource."""

CAUSES = {
    "relative_path": "is a relative path, and the folder it starts from is not known",
    "unknown_home": "starts with ~, and that home folder is not known",
    "bad_character": "holds a NUL, a control character or broken Unicode",
    "name_too_long": "is longer or deeper than a real name can be",
    "remote_file": "is a file URL on another host",
    "windows_path": "is a Windows path, and only POSIX paths are understood",
    "bad_url": "is not a URL that every client would read the same way",
    "bad_host": "has no valid host name or address",
    "bad_port": "has a port that is not a number from 0 to 65535",
    "bad_address": "is not a list of mail addresses",
}


class Unidentifiable(ValueError):
    def __init__(self, code: str) -> None:
        super().__init__(CAUSES[code])
        self.code = code
