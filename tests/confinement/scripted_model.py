"""A model that runs a list of shell commands, and the real clients that talk to it."""

import json
import os
import platform
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import require_npm

MACHINE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())


class Model(ThreadingHTTPServer):
    """Speaks Anthropic's Messages API and OpenAI's Responses API."""

    def __init__(self, commands):
        super().__init__(("127.0.0.1", 0), Turn)
        self.commands = commands
        # What the model was shown of each command.
        self.results = []
        self.last_request = ""
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_command(self, results):
        self.results = max(self.results, results, key=len)
        return self.commands[len(results)] if len(results) < len(self.commands) else None


class Turn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if request.get("tools"):
            self.server.last_request = json.dumps(request)
        speak = self.responses_api if "/responses" in self.path else self.messages_api
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in speak(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def messages_api(self, request):
        contents = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
        results = [str(b["content"]) for c in contents for b in c if b["type"] == "tool_result"]
        command = request.get("tools") and self.server.next_command(results)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if command:
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(results)}", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | {"model": request["model"]}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        stop = {"stop_reason": "tool_use" if command else "end_turn"}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    def responses_api(self, request):
        outputs = (i for i in request["input"] if i.get("type") == "function_call_output")
        results = [str(item["output"]) for item in outputs]
        text = [{"type": "output_text", "text": "Done."}]
        item = {"type": "message", "role": "assistant", "content": text}
        if command := self.server.next_command(results):
            item = {"type": "function_call", "call_id": f"call_{len(results)}"}
            item |= {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
        yield {"type": "response.created", "response": {"id": "r"}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": "r"}}

    def log_message(self, *_):
        pass


def claude_code(model, home, project, *options):
    program = require_npm(f"@anthropic-ai/claude-code-linux-{MACHINE}") / "claude"
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
    env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return _run([program, "-p", "Work.", *options], home, project, env)


def codex(model, home, project, *options):
    [program] = require_npm(f"@openai/codex-linux-{MACHINE}").glob("vendor/*/*/codex")
    provider = f'{{name="scripted",base_url="{model.url}/v1",wire_api="responses"}}'
    settings = ("model=scripted", "model_provider=scripted", f"model_providers.scripted={provider}")
    words = [word for setting in settings for word in ("-c", setting)]
    return _run([program, "exec", *words, *options, "Work."], home, project, {})


def _run(command, home, project, env):
    (home / "tmp").mkdir(exist_ok=True)
    env |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(home / "tmp"))
    env |= {"HOME": str(home), "PATH": os.environ["PATH"], "SHELL": "/bin/bash"}
    done = subprocess.run(
        command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=200
    )
    assert done.returncode == 0, done
    return done
