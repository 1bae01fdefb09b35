"""An agent with a session file, and the ways that it asks."""

import json

import httpx

from remit import Session
from remit.sdk import sessionfile
from remit.sdk.sessionfile import Credentials
from tests.support import eventually
from tests.surfaces.clients import before, refusal


class Agent:
    http = httpx.Client(trust_env=False, timeout=60)

    def __init__(self, remit, folder, name="coder", **bounds):
        self.remit, self.session = remit, remit.session(name, **bounds)
        self.id = self.session["delegation"]
        self.file = folder / f"{self.id}.json"
        self.env = {"REMIT_SESSION": self.file, "HOME": folder}
        self.point_at(remit.gateway_url)

    def point_at(self, gateway):
        sessionfile.save(str(self.file), Credentials(gateway, self.session["token"], self.id))

    def sdk(self):
        return Session(self.file)

    def post(self, path, body, **options):
        headers = {"authorization": f"Bearer {self.session['token']}"}
        return self.http.post(self.remit.gateway_url + path, json=body, headers=headers, **options)

    def decide(self, upstream, tool, arguments=None, **more):
        question = {"upstream": upstream, "tool": tool, "arguments": arguments, **more}
        return self.post("/v1/decide", question).raise_for_status().json()

    def hook(self, client, event, *options):
        """Run the hook on an event, or on text. Gives its refusal, or None."""
        text = event if isinstance(event, str) else json.dumps(event)
        done = self.remit.run("hook", client, *options, check=False, env=self.env, input=text)
        return refusal(client, done)

    def use(self, client, tool, **arguments):
        return self.hook(client, before(client, tool, arguments))

    def approve(self, verb="approve", **answer):
        """Wait for a held call, and settle it."""
        approval = eventually(self.pending)[0]["id"]
        self.remit.api("POST", f"/v1/approvals/{approval}/{verb}", answer).raise_for_status()

    def decisions(self):
        return [r for r in self.remit.records("decision") if r["delegation"] == self.id]

    def results(self):
        own = {record["seq"] for record in self.decisions()}
        return [record for record in self.remit.records("result") if record["decision"] in own]

    def pending(self):
        return [a for a in self.remit.pending() if a["session"] == self.id]
