// npm's oidc-provider on a free port, which it prints. A test steers it by posting to /control.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [secret] = process.argv.slice(2);
const accounts = {};
let provider;

// Each call replaces the signing key. With `thin`, the ID token has no claims about the person.
function start(thin) {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  provider = new Provider(issuer, {
    // A native client's redirect may use any port of loopback.
    clients: [{
      client_id: "remit",
      client_secret: secret,
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/oidc/callback"],
    }],
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    claims: {
      email: ["email", "email_verified", "xms_edov"],
      profile: ["name", "preferred_username", "oid", "tid", "roles", "realm_access", "_claim_names"],
      groups: ["groups"],
    },
    conformIdTokenClaims: thin,
    cookies: { keys: [secret] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  });
}

async function interact(request, response) {
  const { params, session } = await provider.interactionDetails(request, response);
  const accountId = session?.accountId ?? new URLSearchParams(await text(request)).get("account");
  if (!accountId) {
    response.setHeader("content-type", "text/html");
    return response.end('<form method="post"><label>Account <input name="account"></label><button>Continue</button></form>');
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const server = createServer(async (request, response) => {
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  if (request.url !== "/control") return provider.callback()(request, response);
  const order = await json(request);
  Object.assign(accounts, order.accounts);
  if ("thin" in order) start(order.thin);
  response.end();
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
start(false);
console.log(`issuer ${issuer}`);
process.stdin.on("end", () => process.exit()).resume();
