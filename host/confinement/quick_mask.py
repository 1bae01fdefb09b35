"""Mask the whole output of a command that ended at once, for which loading the SDK is too slow."""

import _json
import _socket

SECONDS = 30


def masked(output: bytes, host: str, port: int, token: str, receipt: str) -> bytes:
    """One request to a gateway on this machine. Raises OSError unless that answers as expected."""
    text, quoted = output.decode(errors="replace"), _json.encode_basestring_ascii
    body = f'{{"receipt":{quoted(receipt)},"mask":true,"output":{quoted(text)}}}'
    request = (
        f"POST /v1/results HTTP/1.0\r\nHost: {host}:{port}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    connection, answer = _socket.socket(), b""
    try:
        connection.settimeout(SECONDS)
        connection.connect((host.encode(), port))
        connection.sendall(request.encode())
        while more := connection.recv(65_536):
            answer += more
    finally:
        connection.close()
    if answer[8:13] != b" 200 " or not answer.endswith(b"}"):
        raise OSError("no answer")
    _, changed, rest = answer.decode().partition('"output":"')
    return _json.scanstring(rest, 0)[0].encode() if changed else output
