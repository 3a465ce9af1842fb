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

async function askModel(messages: Message[]): Promise<Message> {
  const body = JSON.stringify({ ...opening, messages });
  return JSON.parse(await post(`${MODEL_URL}/chat/completions`, body)).choices[0].message;
}

async function run(context: Context, { task }: { task: string }): Promise<void> {
  const messages = [...opening.messages, { role: "user", content: task }];
  for (;;) {
    const reply = await context.run("model", () => askModel(messages));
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
