// A front end on the class behind the AI SDK's useChat. It runs every call that it has a handler for.

import * as ai from "ai";

class Chat extends ai.AbstractChat {}

export function create({ url, headers, handlers }) {
  const executed = [];
  let tools = {};
  let abortText;

  const state = {
    status: "ready",
    messages: [],
    snapshot: structuredClone.bind(globalThis),
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    replaceMessage(index, message) {
      state.messages = state.messages.toSpliced(index, 1, structuredClone(message));
      if (abortText && message.parts.at(-1)?.text?.includes(abortText)) chat.stop();
    },
  };
  const chat = new Chat({
    state,
    transport: new ai.DefaultChatTransport({ api: url, headers, body: () => ({ tools }) }),
    sendAutomaticallyWhen: (options) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(options) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(options),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      if (!handlers.includes(toolName)) return;
      executed.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: `${toolName} ran` });
    },
  });
  const listParts = () => chat.messages.flatMap(({ parts }) => parts);
  const listApprovals = () => chat.lastMessage?.parts.filter(({ state }) => state === "approval-requested") ?? [];

  async function waitUntilIdle() {
    do await new Promise((resolve) => setTimeout(resolve, 5));
    while (["submitted", "streaming"].includes(chat.status));
  }

  return {
    close: () => chat.stop(),
    retry: () => chat.sendMessage().then(waitUntilIdle),
    listTools(names) {
      const defineTool = (name) => [name, { description: `The ${name} tool.`, parameters: { type: "object" } }];
      tools = Object.fromEntries(names.map(defineTool));
    },
    async send(text, abortAt) {
      abortText = abortAt;
      await chat.sendMessage({ text }).then(waitUntilIdle);
      abortText = undefined;
    },
    async decide(approved) {
      for (const { approval } of listApprovals()) await chat.addToolApprovalResponse({ id: approval.id, approved });
      await waitUntilIdle();
    },
    async reload() {
      chat.messages = await ai.validateUIMessages(await (await fetch(url, { headers })).json());
    },
    removeReplies: () => void (chat.messages = chat.messages.filter(({ role }) => role === "user")),
    getScreen() {
      const listTexts = (kind) => listParts().flatMap(({ type, text }) => (type === kind ? [text] : []));
      const getResult = (part) =>
        part.state === "output-denied" ? "The call was rejected." : (part.output ?? part.errorText ?? null);
      return {
        texts: listTexts("text"),
        reasoning: listTexts("reasoning"),
        calls: listParts()
          .filter(ai.isToolUIPart)
          .map((part) => [ai.getToolName(part), part.input, getResult(part)]),
        approvals: listApprovals().map(ai.getToolName),
        executed,
        error: chat.error?.message ?? null,
      };
    },
  };
}
