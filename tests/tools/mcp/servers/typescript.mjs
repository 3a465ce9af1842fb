// A server on a release of the TypeScript SDK.
// Usage: typescript.mjs FOLDER RELEASE stdio|sse|streamable-http PORT
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { Readable } from "node:stream";

const [folder, release, transport, port] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { z } = require("zod");

/** @typedef {import("node:http").RequestListener} Listener */

/** @param {string} path */
const load = (path) => import(require.resolve(path));
/** @param {string} path */
const part = (path) =>
  release === "1.0.4"
    ? import(`${folder}/node_modules/sdk-${release}/dist/${path}`)
    : load(`sdk-${release}/${path}`);
/** @param {string} text */
const result = (text) => ({ content: [{ type: "text", text }] });
/** @param {{span: number[]}} input */
const width = ({ span }) => result(`width ${span[1] - span[0]}`);
/** @param {Listener} listener */
const listen = (listener) => createServer(listener).listen(Number(port), "127.0.0.1");
/** @param {string} table */
const question = (table) => ({
  message: `Who sits at ${table}?`,
  requestedSchema: {
    type: "object",
    properties: { name: { type: "string" }, seats: { type: "integer", default: 2 } },
    required: ["name"],
  },
});
/** @param {string} table @param {{action: string, content: {name: string, seats: number}}} reply */
const booked = (table, { action, content }) =>
  result(action === "accept" ? `${table}: ${content.seats} for ${content.name}` : action);

const info = { name: "sample", version: "1" };
const spanSchema = { type: "object", properties: { span: { type: "array" } } };

async function oldest() {
  const { Server } = await part("server/index.js");
  const { CallToolRequestSchema, ListToolsRequestSchema } = await part("types.js");
  const server = new Server(info, { capabilities: { tools: {} } });
  const tools = [{ name: "width", inputSchema: spanSchema }];
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }) => width(params.arguments));
  return server;
}

async function older() {
  const { McpServer } = await part("server/mcp.js");
  const server = new McpServer(info);
  // With one schema in both places, the second is listed as a `$ref` into the tuple.
  const number = z.number();
  server.tool("width", { span: z.tuple([number, number]) }, width);
  server.tool("book", { table: z.string() }, async ({ table }) =>
    booked(table, await server.server.elicitInput(question(table))),
  );
  return server;
}

async function serveFirstMajor() {
  const server = await (release === "1.0.4" ? oldest() : older());
  if (transport === "stdio") {
    const { StdioServerTransport } = await part("server/stdio.js");
    await server.connect(new StdioServerTransport());
  } else if (transport === "sse") {
    const { SSEServerTransport } = await part("server/sse.js");
    let stream;
    listen(async (request, response) => {
      if (request.method === "GET") {
        stream = new SSEServerTransport("/messages", response);
        await server.connect(stream);
      } else if (request.url.startsWith("/messages")) {
        await stream.handlePostMessage(request, response);
      } else {
        response.writeHead(404).end();
      }
    });
  } else {
    const { StreamableHTTPServerTransport } = await part("server/streamableHttp.js");
    const session = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
    await server.connect(session);
    listen((request, response) => session.handleRequest(request, response));
  }
}

async function serveSecondMajor() {
  const sdk = await load("@modelcontextprotocol/server");
  const make = () => {
    const server = new sdk.McpServer(info);
    const table = { type: "object", properties: { table: { type: "string" } } };
    server.registerTool("width", { inputSchema: sdk.fromJsonSchema(spanSchema) }, width);
    server.registerTool("book", { inputSchema: sdk.fromJsonSchema(table) }, (input, context) => {
      const reply = context.mcpReq.inputResponses?.who;
      const inputRequests = { who: sdk.inputRequired.elicit(question(input.table)) };
      return reply ? booked(input.table, reply) : sdk.inputRequired({ inputRequests });
    });
    return server;
  };
  if (transport === "stdio") {
    (await load("@modelcontextprotocol/server/stdio")).serveStdio(make);
    return;
  }
  const handler = sdk.createMcpHandler(make);
  listen(async (request, response) => {
    const { method, headers, url } = request;
    const body = method === "POST" ? Readable.toWeb(request) : undefined;
    const options = { method, headers, body, duplex: "half" };
    const answer = await handler.fetch(new Request(`http://127.0.0.1:${port}${url}`, options));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    Readable.from(answer.body ?? []).pipe(response);
  });
}

await (release.startsWith("1.") ? serveFirstMajor() : serveSecondMajor());
