// The export `wasi:http/incoming-handler`. The host buffers both bodies.

import { OutgoingBody, OutgoingResponse, ResponseOutparam } from "wasi:http/types@0.2.12";

import { concatenate } from "../body.js";
import { Fatal } from "../errors.js";
import { type Answer, answerFor, type Question, type Reply, runReply } from "../reply.js";
import { servingHost } from "./globals.js";
import { host } from "./host.js";
import { type HasHeaders, headersOf, type InputStream, READ_BYTES, Scope, tagOf, toFields, write } from "./streams.js";

interface IncomingRequest extends HasHeaders {
  method(): { tag: string; val?: string };
  scheme(): { tag: string } | undefined;
  authority(): string | undefined;
  pathWithQuery(): string | undefined;
  consume(): { stream(): InputStream };
}

export function exportReply({ reply }: { reply: Reply }) {
  if (typeof reply !== "function") throw new TypeError("the export `reply` must be a function");
  return {
    handle: async (request: IncomingRequest, out: unknown) =>
      send(out, await runReply(servingHost, reply, receive(request))),
  };
}

function receive(request: IncomingRequest): Question {
  const [method, body] = [request.method(), request.consume()];
  const [stream, pieces] = [body.stream(), [] as Uint8Array[]];
  try {
    for (;;) pieces.push(stream.blockingRead(READ_BYTES));
  } catch (error) {
    if (tagOf(error) !== "closed") throw error;
  }
  const scheme = request.scheme()?.tag === "HTTPS" ? "https" : "http";
  const question: Question = {
    method: method.val ?? method.tag.toUpperCase(),
    url: `${scheme}://${request.authority() ?? "localhost"}${request.pathWithQuery() ?? "/"}`,
    headers: headersOf(request),
    body: concatenate(pieces.filter((piece) => piece.length)),
  };
  // Children first: the collector would drop them in any order, which traps.
  [stream, body, request].forEach(host.drop);
  return question;
}

async function send(out: unknown, { status, headers, body }: Answer): Promise<void> {
  let response;
  try {
    response = new OutgoingResponse(toFields(headers));
    if (status !== 200) response.setStatusCode(status);
  } catch {
    const head = `the status ${status} and the headers ${headers.map(([name]) => name).join(", ")}`;
    return send(out, answerFor(host, new Fatal(`cannot reply with ${head}; one is malformed or forbidden`)));
  }
  const outgoing = response.body();
  ResponseOutparam.set(out, { tag: "ok", val: response });
  const stream = outgoing.write();
  await write(new Scope(), stream, body);
  host.drop(stream);
  OutgoingBody.finish(outgoing, undefined);
}
