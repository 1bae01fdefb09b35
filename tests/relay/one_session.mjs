// A server on the official SDK with a single transport, as its examples once had it. A request to
// /restart replaces that with a new one, as restarting the process would. It prints its port.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const load = (name) => createRequire(`${process.argv[2]}/`)(`@modelcontextprotocol/sdk/${name}.js`);
const { McpServer } = load("server/mcp");
const { StreamableHTTPServerTransport } = load("server/streamableHttp");
let transport;
let calls = 0;

async function start() {
  const server = new McpServer({ name: "one", version: "1" });
  server.registerTool("count", {}, () => ({ content: [{ type: "text", text: `${++calls}` }] }));
  transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
}

await start();
const http = createServer(async (request, response) => {
  if (request.url !== "/restart") return transport.handleRequest(request, response);
  await start();
  response.end();
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
