// The official client, with a DPoP key and nothing but the gateway's URL.
// Usage: node dpop_client.mjs NODE_MODULES URL. Prints the URL to open, then what it saw as JSON.
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [modules, url] = process.argv.slice(2);
const { Client, DpopSession, StreamableHTTPClientTransport, UnauthorizedError, auth } =
  createRequire(`${modules}/`)("@modelcontextprotocol/client");

const listener = createServer((_, response) => response.end("Done")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
const callback = once(listener, "request");

const key = await DpopSession.create();
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  dpop: () => key,
  redirectToAuthorization: (address) => console.log(String(address)),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
}

let lastCall;
const refreshes = [];
let meet;
const recording = async (address, init) => {
  if (String(init?.body).includes("tools/call")) lastCall = init;
  if (meet && String(init?.body).includes("grant_type=refresh_token")) {
    refreshes.push(new URLSearchParams(String(init.body)).get("refresh_token"));
    await meet();
  }
  return fetch(address, init);
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider, fetch: recording });
const newClient = () => new Client({ name: "test", version: "1" });

const first = transport();
await newClient().connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
await first.finishAuth(new URL((await callback)[0].url, redirectUrl).searchParams);

const client = newClient();
await client.connect(transport());
const echo = async (text) =>
  (await client.callTool({ name: "bench__echo", arguments: { text } })).content[0].text;
const answers = [await echo("before")];
const issued = kept.tokens;
await auth(authProvider, { serverUrl: url });
answers.push(await echo("after"));

// Two calls at once on a token that no longer works. Neither refresh is sent until both are ready.
const both = {};
both.promise = new Promise((resolve) => (both.resolve = resolve));
meet = () => (refreshes.length > 1 ? both.resolve() : both.promise);
kept.tokens = { ...kept.tokens, access_token: "expired" };
answers.push(...(await Promise.all([echo("one"), echo("two")])));
meet = undefined;
await auth(authProvider, { serverUrl: url });
answers.push(await echo("still"));

async function resend(changes) {
  const headers = new Headers(lastCall.headers);
  for (const [name, value] of Object.entries(changes)) value ? headers.set(name, value) : headers.delete(name);
  return (await fetch(url, { method: "POST", body: lastCall.body, headers })).status;
}
const accessToken = kept.tokens.access_token;
const proofBy = (signer) => signer.buildProof({ htm: "POST", htu: url, accessToken });
console.log(JSON.stringify({
  answers,
  refreshedTwice: refreshes.length > 1 && refreshes[0] === refreshes[1],
  type: kept.tokens.token_type,
  rotated: issued.refresh_token !== kept.tokens.refresh_token && issued.access_token !== accessToken,
  replayed: await resend({}),
  asBearer: await resend({ authorization: `Bearer ${accessToken}`, dpop: null }),
  withAnotherKey: await resend({ dpop: await proofBy(await DpopSession.create()) }),
  withItsKey: await resend({ dpop: await proofBy(key) }),
}));
process.exit(0);
