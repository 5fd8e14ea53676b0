// A pi extension that registers the tools of conversation.json, and activates those of each turn.
import { readFileSync } from "node:fs";

const { tools, turns, results } = JSON.parse(readFileSync("conversation.json", "utf8"));

export default function registerExtension(pi) {
  for (const definition of Object.values(tools)) {
    pi.registerTool({
      ...definition,
      label: definition.name,
      promptSnippet: definition.description.split(".")[0], // As for its built-in tools, pi lists it in the system prompt.
      execute: async (callId, { query }) => ({ content: [{ type: "text", text: results[query] }], details: {} }),
    });
  }
  pi.on("input", ({ text }) => {
    const builtInNames = pi.getActiveTools().filter((name) => !(name in tools));
    pi.setActiveTools([...builtInNames, ...turns.find((turn) => turn.prompt === text).tool_names]);
  });
}
