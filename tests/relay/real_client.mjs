// Uses four real servers at once through the gateway, and prints what it saw as JSON.
// Usage: node real_client.mjs NODE_MODULES URL ERA FOLDER, with the token in TOKEN.
import { createRequire } from "node:module";

const [modules, url, era, folder] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } = createRequire(`${modules}/`)(
  "@modelcontextprotocol/client",
);

const client = new Client(
  { name: "test", version: "1" },
  { capabilities: { sampling: {}, roots: {} }, versionNegotiation: { mode: era } },
);
const errors = [];
client.onerror = (error) => errors.push(String(error));
client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///" }] }));
client.setRequestHandler("sampling/createMessage", () => ({
  role: "assistant",
  model: "none",
  content: { type: "text", text: "a sampled answer" },
}));
const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));

const call = async (name, args, options) =>
  (await client.callTool({ name, arguments: args }, options)).content[0].text;
const remember = async () => {
  const entities = [{ name: era, entityType: "era", observations: [] }];
  await call("memory__create_entities", { entities });
  return call("memory__read_graph", {});
};

const { tools } = await client.listTools();
const progress = [];
const [file, allowed, status, graph, sampled] = await Promise.all([
  call("filesystem__read_text_file", { path: `${folder}/note.txt` }),
  call("filesystem__list_allowed_directories", {}),
  call("git__git_status", { repo_path: folder }),
  remember(),
  call("everything__trigger-sampling-request", { prompt: "hello" }),
  call(
    "everything__trigger-long-running-operation",
    { duration: 0.3, steps: 3 },
    { onprogress: (step) => progress.push(step.progress) },
  ),
]);
const { resources } = await client.listResources();
const uri = resources.find((resource) => resource.uri.startsWith("demo:")).uri;
const resource = (await client.readResource({ uri })).contents[0].text;
const prompt = (await client.getPrompt({ name: "everything__simple-prompt" })).messages[0];

const version = client.getNegotiatedProtocolVersion();
const names = tools.map((tool) => tool.name);
const seen = { file, allowed, status, graph, sampled, progress, resource, prompt };
console.log(JSON.stringify({ version, names, errors, ...seen }));
await client.close();
