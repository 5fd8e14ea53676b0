// A minimal AG-UI client. An application with a build step would use @ag-ui/client instead.

import { listTools } from "./shop.js";

const POLL_INTERVAL_MS = 500;
const MAX_ATTEMPTS = 20;
const select = (selector) => document.querySelector(selector);
const sleep = () => new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
const createId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const chatId = (sessionStorage.chatId ??= createId());
const state = { messages: [], interrupts: [], pendingToolCallIds: [], running: false, error: "" };

// Requests

// A 409 means that the last run still has the lease, and a 421 that another worker has the run. Retrying is idempotent.
async function sendRequest(method, path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.token}`, "content-type": "application/json" };
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(`chats/${chatId}${path}`, { method, headers, body: JSON.stringify(body) });
    if (response.ok) return response;
    if (response.status === 401) delete sessionStorage.token;
    if (![409, 421].includes(response.status) || attempt === MAX_ATTEMPTS) {
      const { detail = response.statusText } = await response.json().catch(() => ({}));
      throw Object.assign(new Error(detail), { status: response.status });
    }
    await sleep();
  }
}

// Show the stored conversation. If a run is in progress, as after a reload, follow it until it ends.
async function loadChat() {
  for (;;) {
    const { running, ...conversation } = await (await sendRequest("GET", "/ag-ui")).json();
    Object.assign(state, conversation);
    if (!running) return;
    renderChat();
    await sleep();
  }
}

async function openChat() {
  try {
    await loadChat();
  } catch (error) {
    if (error.status !== 404) throw error;
    await sendRequest("PUT", "");
  }
}

async function streamRun(resume) {
  const tools = listTools(); // The server offers these, and retracts those of the previous page.
  const body = { threadId: chatId, runId: createId(), messages: state.messages, tools, resume };
  Object.assign(state, { interrupts: [], pendingToolCallIds: [] });
  renderChat();
  const reader = (await sendRequest("POST", "/ag-ui", body)).body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  let lastEvent;
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const records = (buffer + chunk.value).split("\n\n");
    buffer = records.pop();
    for (const record of records) {
      if (record.startsWith("data: ")) applyEvent((lastEvent = JSON.parse(record.slice("data: ".length))));
    }
    renderChat();
  }
  if (lastEvent?.type !== "RUN_FINISHED") throw new Error(lastEvent?.message ?? "The connection was lost.");
  if (lastEvent.outcome.type === "cancelled") await loadChat(); // A call that had started is stored after the stream.
}

// Run `action`, and then the calls that the server has accepted for this page's tools.
async function performAction(action) {
  Object.assign(state, { running: true, error: "" });
  renderChat();
  try {
    await action();
    while (state.pendingToolCallIds.length) {
      state.messages.push(...state.pendingToolCallIds.map(runTool));
      await streamRun();
    }
  } catch (error) {
    state.error = error.message;
    if (sessionStorage.token) await loadChat().catch(() => {}); // This removes any text that was not stored.
  }
  state.running = false;
  renderChat();
}

// State

function findCall(id) {
  return state.messages.flatMap((message) => message.toolCalls ?? []).findLast((call) => call.id === id);
}

function getOrAddReply(id) {
  if (!state.messages.some((message) => message.id === id)) state.messages.push({ id, role: "assistant", content: "" });
  return state.messages.findLast((message) => message.id === id);
}

function applyEvent(event) {
  switch (event.type) {
    case "MESSAGES_SNAPSHOT":
      state.messages = event.messages;
      break;
    case "TEXT_MESSAGE_CONTENT":
      getOrAddReply(event.messageId).content += event.delta;
      break;
    case "TOOL_CALL_START": {
      const call = { id: event.toolCallId, type: "function", function: { name: event.toolCallName, arguments: "" } };
      (getOrAddReply(event.parentMessageId).toolCalls ??= []).push(call);
      break;
    }
    case "TOOL_CALL_ARGS":
      findCall(event.toolCallId).function.arguments += event.delta;
      break;
    case "TOOL_CALL_RESULT":
      state.messages.push({ id: event.messageId, role: "tool", toolCallId: event.toolCallId, content: event.content });
      break;
    case "RUN_FINISHED":
      state.interrupts = event.outcome.interrupts ?? [];
      state.pendingToolCallIds = event.outcome.pendingToolCallIds ?? [];
  }
}

function runTool(toolCallId) {
  const call = findCall(toolCallId).function;
  const result = { id: createId(), role: "tool", toolCallId };
  try {
    const tool = listTools().find(({ name }) => name === call.name);
    if (!tool) throw new Error("The user has left the page that has this tool.");
    return { ...result, content: tool.run(JSON.parse(call.arguments)) };
  } catch (error) {
    return { ...result, content: "", error: error.message };
  }
}

// Rendering. All text is set as text nodes, never as HTML.

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function renderMessage({ role, content, toolCalls = [] }) {
  if (role !== "user" && role !== "assistant") return [];
  const calls = toolCalls.map(({ id, function: call }) => {
    const result = state.messages.findLast((message) => message.toolCallId === id);
    const outcome = result ? `\n→ ${result.error ?? result.content}` : "";
    return createElement("li", { className: "call" }, `${call.name} ${call.arguments}${outcome}`);
  });
  return content ? [createElement("li", { className: role }, content), ...calls] : calls;
}

function renderInterrupt({ id, message }) {
  const createButton = (label, approved) => {
    const onclick = () => performAction(() => streamRun([{ interruptId: id, status: "resolved", payload: { approved } }]));
    return createElement("button", { onclick, disabled: state.running }, label);
  };
  const buttons = [createButton("Approve", true), createButton("Deny", false)];
  return createElement("li", { className: "approval" }, `${message}\n`, ...buttons);
}

function renderChat() {
  const list = select("#messages");
  const isAtBottom = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  list.replaceChildren(...state.messages.flatMap(renderMessage), ...state.interrupts.map(renderInterrupt));
  if (isAtBottom) list.scrollTop = list.scrollHeight;
  const last = state.messages.at(-1);
  const isUnanswered = last && (last.role !== "assistant" || last.toolCalls) && !state.interrupts.length;
  select("#status").textContent = state.error || (state.running ? "Working…" : "");
  select("#sign-in").hidden = Boolean(sessionStorage.token);
  select("#composer").hidden = !sessionStorage.token;
  select("#send").hidden = select("#send").disabled = state.running;
  select("#stop").hidden = !state.running;
  select("#continue").hidden = state.running || !isUnanswered;
}

select("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = event.target.token.value;
  performAction(openChat);
};
select("#composer").onsubmit = (event) => {
  event.preventDefault();
  state.messages.push({ id: createId(), role: "user", content: event.target.prompt.value });
  event.target.reset();
  performAction(streamRun);
};
select("#stop").onclick = () => sendRequest("POST", "/stop");
select("#continue").onclick = () => performAction(streamRun);

if (sessionStorage.token) performAction(openChat);
else renderChat();
