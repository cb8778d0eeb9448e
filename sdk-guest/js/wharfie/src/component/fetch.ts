// `fetch` over `wasi:http`. The engine's own traps if a call is refused or answered while its body
// is being sent, and gives no cause for a failure.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { OutgoingBody, OutgoingRequest } from "wasi:http/types@0.2.12";
import { lastFailure } from "wharfie:worker/calls@0.1.0";

import { toBytes } from "../body.js";
import { host } from "./host.js";
import {
  headersOf,
  type InputStream,
  type OutputStream,
  READ_BYTES,
  Scope,
  tagOf,
  toFields,
  write,
} from "./streams.js";

type Content = Uint8Array | ReadableStream<Uint8Array> | undefined;

/** These are about one connection, and the host holds the connections. */
const HOSTS_HEADERS = ["connection", "host", "keep-alive", "te", "transfer-encoding", "upgrade"];
const BODILESS_STATUSES = [204, 205, 304];

/** The calls whose responses have not been read to the end. */
export const openCalls = new Set<Scope>();

export async function fetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
  const { request, content } = await prepare(input, init);
  signal?.throwIfAborted();
  const scope = new Scope();
  const abort = () => end(signal?.reason);
  const end = (reason?: unknown) => {
    signal?.removeEventListener("abort", abort);
    openCalls.delete(scope);
    scope.close(reason);
  };
  const fail = (error: unknown) => {
    end();
    const code = tagOf(error);
    return code ? new TypeError(`fetch failed: ${lastFailure() ?? code}`) : error;
  };
  openCalls.add(scope);
  signal?.addEventListener("abort", abort);
  try {
    const incoming = await exchange(scope, request, content);
    const head = { status: incoming.status(), headers: headersOf(incoming) };
    let body = null;
    if (BODILESS_STATUSES.includes(head.status)) end();
    else {
      const stream: InputStream = scope.hold(scope.hold(incoming.consume()).stream());
      const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
        try {
          controller.enqueue(await read(scope, stream));
        } catch (error) {
          if (tagOf(error) !== "closed") throw fail(error);
          end();
          controller.close();
        }
      };
      body = new ReadableStream({ pull, cancel: () => end() }, { highWaterMark: 0 });
    }
    return Object.defineProperty(new Response(body, head), "url", { value: request.url });
  } catch (error) {
    throw fail(error);
  }
}

async function prepare(input: RequestInfo | URL, init: RequestInit = {}) {
  const { body } = init;
  // The usual bodies skip the engine's streams.
  if (typeof body === "string" || body instanceof Uint8Array || body instanceof ReadableStream) {
    const request = new Request(input, { ...init, body: undefined, signal: undefined });
    if (request.method === "GET" || request.method === "HEAD") {
      throw new TypeError(`a ${request.method} request cannot have a body; set \`method\``);
    }
    if (typeof body === "string" && !request.headers.has("content-type")) {
      request.headers.set("content-type", "text/plain;charset=UTF-8");
    }
    return { request, content: body instanceof ReadableStream ? body : toBytes(body) };
  }
  const request = new Request(input, { ...init, signal: undefined });
  const hasBody = request.method !== "GET" && request.method !== "HEAD";
  return { request, content: hasBody ? new Uint8Array(await request.arrayBuffer()) : undefined };
}

async function exchange(scope: Scope, request: Request, content: Content) {
  const url = new URL(request.url);
  if (url.protocol !== "http:" && url.protocol !== "https:") {
    throw new TypeError(`fetch takes http: and https: URLs, not ${url.protocol}`);
  }
  if (content instanceof Uint8Array) request.headers.set("content-length", `${content.length}`);
  let outgoing;
  try {
    outgoing = new OutgoingRequest(toFields([...request.headers].filter(([name]) => !HOSTS_HEADERS.includes(name))));
    outgoing.setMethod({ tag: "other", val: request.method });
    outgoing.setScheme({ tag: url.protocol === "http:" ? "HTTP" : "HTTPS" });
    outgoing.setAuthority(url.host);
    outgoing.setPathWithQuery(url.pathname + url.search);
  } catch {
    throw new TypeError("fetch failed: a header or the URL is malformed, forbidden or too long");
  }
  const body = content && scope.hold(outgoing.body());
  const pending = scope.hold(handle(outgoing, undefined));
  if (content) await upload(scope, body, content);
  scope.check();
  await scope.until(pending);
  scope.check();
  const { tag, val } = pending.get().val;
  if (tag === "err") throw Object.assign(new Error(), { payload: val });
  return scope.hold(val);
}

/** A body that is dropped unfinished breaks the request off, so a part never passes for the whole. */
async function upload(scope: Scope, body: { write(): OutputStream }, content: NonNullable<Content>) {
  const stream = scope.hold(body.write());
  try {
    if (content instanceof Uint8Array) await write(scope, stream, content);
    else {
      const reader = content.getReader();
      for (let piece; !(piece = await reader.read()).done;) await write(scope, stream, toBytes(piece.value));
    }
    scope.check();
    host.drop(scope.release(stream));
    OutgoingBody.finish(scope.release(body), undefined);
  } catch (error) {
    // The call was refused or answered early, and the response says why.
    if (tagOf(error) !== "closed") throw error;
  }
}

async function read(scope: Scope, stream: InputStream): Promise<Uint8Array> {
  for (;;) {
    scope.check();
    const piece = stream.read(READ_BYTES);
    if (piece.length) return piece;
    await scope.until(stream);
  }
}
