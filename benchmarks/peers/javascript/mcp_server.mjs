// An MCP server on stdio for the tools of the conversation file that its argument names. It returns scripted results.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const { tools, results } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const METHOD_NOT_FOUND = { code: -32601, message: "Method not found" };
const HANDLERS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shop", version: "1" },
  }),
  "tools/list": () => ({
    tools: Object.values(tools).map(({ parameters, ...definition }) => ({
      ...definition,
      inputSchema: parameters,
      annotations: { readOnlyHint: true },
    })),
  }),
  "tools/call": (call) => ({ content: [{ type: "text", text: results[call.arguments.query] }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue; // A notification has no response.
  const outcome = method in HANDLERS ? { result: HANDLERS[method](params) } : { error: METHOD_NOT_FOUND };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
