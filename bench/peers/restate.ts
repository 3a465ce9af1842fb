// The workload on Restate: one handler, and a durable step for each exchange.

import { request } from "node:http";
import { createServer } from "node:http2";
import { text } from "node:stream/consumers";
import { type Context, createEndpointHandler, service } from "@restatedev/restate-sdk";

interface Message {
  role: string;
  content: string | null;
  tool_call_id?: string;
  tool_calls?: { id: string; function: { arguments: string } }[];
}

interface Event {
  task?: string;
  issue?: { title: string; body: string };
}

const { MODEL_URL = "", TOOL_URL = "", RECEIVER_URL = "", REQUEST = "", PORT } = process.env;
const opening: { messages: Message[] } = JSON.parse(REQUEST);

// node:http costs much less CPU than fetch.
function post(url: string, body: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", headers: { "content-type": "application/json" } };
    request(url, options, (response) => {
      if (response.statusCode === 200) resolve(text(response));
      else reject(new Error(`${url} answered ${response.resume().statusCode}`));
    })
      .on("error", reject)
      .end(body);
  });
}

// The message in a streamed reply.
function assemble(events: string): Message {
  const message: Message = { role: "assistant", content: "" };
  for (const line of events.split("\n")) {
    if (!line.startsWith("data: {")) continue;
    for (const { delta } of JSON.parse(line.slice("data: ".length)).choices) {
      message.content += delta.content ?? "";
      for (const part of delta.tool_calls ?? []) {
        if (message.tool_calls) message.tool_calls[0].function.arguments += part.function.arguments;
        else message.tool_calls = [part];
      }
    }
  }
  return message;
}

async function askModel(messages: Message[], stream: boolean): Promise<Message> {
  const body = JSON.stringify({ ...opening, messages, stream });
  const reply = await post(`${MODEL_URL}/chat/completions`, body);
  return stream ? assemble(reply) : JSON.parse(reply).choices[0].message;
}

async function run(context: Context, { task = "", issue }: Event): Promise<void> {
  const content = issue ? `${issue.title}\n\n${issue.body}` : task;
  const messages = [...opening.messages, { role: "user", content }];
  for (;;) {
    const reply = await context.run("model", () => askModel(messages, issue !== undefined));
    if (!reply.tool_calls) {
      const result = JSON.stringify({ text: reply.content });
      await context.run("deliver", () => post(RECEIVER_URL, result));
      return;
    }
    messages.push(reply);
    for (const call of reply.tool_calls) {
      const content = await context.run("tool", () => post(TOOL_URL, call.function.arguments));
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

const services = [service({ name: "desk", handlers: { run } })];
createServer(createEndpointHandler({ services })).listen(Number(PORT), "127.0.0.1");
