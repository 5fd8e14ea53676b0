// A front end on @ag-ui/client. It runs every call that it has a handler for, as soon as the call ends.

import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";

export function create({ url, headers, handlers }) {
  const agent = new HttpAgent({ url, headers });
  const executed = [];
  let tools = [];
  let error = null;
  let abortText;

  async function run(resume) {
    const results = [];
    const subscriber = {
      onToolCallEndEvent({ event, toolCallName }) {
        if (!handlers.includes(toolCallName)) return;
        executed.push(toolCallName);
        results.push({ id: randomUUID(), role: "tool", toolCallId: event.toolCallId, content: `${toolCallName} ran` });
      },
      onMessagesChanged({ messages }) {
        if (abortText && messages.at(-1).content?.includes(abortText)) agent.abortRun();
      },
      onRunErrorEvent({ event }) {
        error = event.message;
      },
    };
    error = null;
    await agent.runAgent({ tools, resume }, subscriber).catch((thrown) => (error ??= thrown.message));
    if (!results.length) return;
    agent.addMessages(results);
    await run();
  }

  return {
    close() {},
    retry: () => run(),
    listTools(names) {
      tools = names.map((name) => ({ name, description: `The ${name} tool.`, parameters: { type: "object" } }));
    },
    async send(content, abortAt) {
      abortText = abortAt;
      agent.addMessage({ id: randomUUID(), role: "user", content });
      await run(agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })));
      abortText = undefined;
    },
    decide: (approved) =>
      run(agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved } }))),
    async reload() {
      const { messages, interrupts } = await (await fetch(url, { headers })).json();
      agent.setMessages(messages);
      agent.pendingInterrupts = interrupts;
    },
    removeReplies: () => agent.setMessages(agent.messages.filter(({ role }) => role === "user")),
    getScreen() {
      const findResult = (id) => agent.messages.find(({ toolCallId }) => toolCallId === id)?.content ?? null;
      const listTexts = (...roles) =>
        agent.messages.filter(({ role, content }) => roles.includes(role) && content).map(({ content }) => content);
      const calls = agent.messages.flatMap(({ toolCalls }) => toolCalls ?? []);
      return {
        texts: listTexts("user", "assistant"),
        reasoning: listTexts("reasoning"),
        calls: calls.map(({ id, function: call }) => [call.name, JSON.parse(call.arguments), findResult(id)]),
        approvals: agent.pendingInterrupts.map(({ metadata }) => metadata.name),
        executed,
        error,
      };
    },
  };
}
