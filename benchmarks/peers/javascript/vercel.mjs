// A chat application on the Vercel AI SDK. It plays conversation.json, with the model that the guide's line creates.
import { readFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogle } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { isStepCount, jsonSchema, streamText, tool } from "ai";

const { system, tools, turns, results } = JSON.parse(readFileSync("conversation.json", "utf8"));
const [documentedLine, ...variants] = process.argv.slice(2);
const model = eval(`${documentedLine}; model`);
const MILLISECONDS_PER_STEP = 10_000;

let stepCount = 0;
const formatTime = () => new Date(Date.UTC(2027, 0, 1) + MILLISECONDS_PER_STEP * stepCount).toISOString();

// The first variant names a `prepareStep` callback, which changes one request and leaves the stored history unchanged.
const STEP_CALLBACKS = {
  clock: () => ({ instructions: `${system}\n\nThe current time is ${formatTime()}.` }),
  reminder: ({ initialMessages, responseMessages }) => {
    const reminder = { role: "user", content: `<reminder>This is step ${stepCount + 1}. Stay on the task.</reminder>` };
    return { messages: [...initialMessages, ...responseMessages, reminder] };
  },
};

function createTool({ description, parameters }) {
  return tool({ description, inputSchema: jsonSchema(parameters), execute: async ({ query }) => results[query] });
}

const messages = [];
for (const turn of turns) {
  messages.push({ role: "user", content: turn.prompt });
  const stream = streamText({
    model,
    instructions: system,
    messages,
    tools: Object.fromEntries(turn.tool_names.map((name) => [name, createTool(tools[name])])),
    stopWhen: isStepCount(turn.calls.length + 1),
    prepareStep: STEP_CALLBACKS[variants[0]],
    providerOptions: variants.includes("stateless") ? { openai: { store: false } } : undefined,
    onStepEnd: () => void stepCount++,
  });
  for await (const part of stream.stream) {
    if (part.type === "error") throw new Error(part.error.message);
  }
  messages.push(...(await stream.responseMessages));
}
