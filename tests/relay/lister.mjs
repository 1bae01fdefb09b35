// Lists everything with both generations of the official client, and prints the names as JSON.
// Usage: node lister.mjs NODE_MODULES URL, with the token in TOKEN.
import { createRequire } from "node:module";

const [modules, url] = process.argv.slice(2);
const load = (name) => createRequire(`${modules}/`)(`@modelcontextprotocol/${name}`);
const first = { ...load("sdk/client/index.js"), ...load("sdk/client/streamableHttp.js") };
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
const seen = [];
for (const [sdk, mode] of [[first], [load("client"), "legacy"], [load("client"), "auto"]]) {
  const client = new sdk.Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const { tools } = await client.listTools();
  const { prompts } = await client.listPrompts();
  const { resources } = await client.listResources();
  seen.push([...tools, ...prompts, ...resources].map((each) => each.name));
  await client.close();
}
console.log(JSON.stringify(seen));
