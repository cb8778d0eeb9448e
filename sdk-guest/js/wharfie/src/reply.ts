// From a reply hook's request to its handler, and from what that returns or throws to a response.

import { fromJson, toBody, toBytes } from "./body.js";
import { Context } from "./context.js";
import { describe } from "./describe.js";
import { BadRequest, Snooze } from "./errors.js";
import { Attempt, type Host } from "./host.js";

/** Answers with a `Response`, a `Body`, any other value as JSON, or nothing for a 204. */
export type Reply = (request: Request, ctx: Context) => unknown;

interface Message {
  headers: [string, string][];
  body: Uint8Array;
}

export interface Question extends Message {
  method: string;
  url: string;
}

export interface Answer extends Message {
  status: number;
}

export async function runReply(host: Host, reply: Reply, question: Question): Promise<Answer> {
  const attempt = new Attempt(host);
  try {
    const value = await reply(toRequest(question), new Context(attempt));
    if (value === undefined) return { status: 204, headers: [], body: new Uint8Array() };
    if (value instanceof Response) {
      const headers: Answer["headers"] = [];
      value.headers.forEach((text, name) => headers.push([name, text]));
      return { status: value.status, headers, body: new Uint8Array(await value.arrayBuffer()) };
    }
    const { contentType, bytes } = toBody(value, "the answer");
    return { status: 200, headers: [["content-type", contentType]], body: bytes };
  } catch (error) {
    return answerFor(host, error);
  } finally {
    attempt.end();
  }
}

export function answerFor(host: Host, error: unknown): Answer {
  if (error instanceof BadRequest) return text(400, error.message);
  if (error instanceof Snooze) {
    return text(503, "try again later", ["retry-after", `${Math.ceil(error.delay / 1000)}`]);
  }
  host.log.write("error", describe(error));
  return text(500, "the worker failed; its log has the cause");
}

function toRequest({ method, url, headers, body }: Question): Request {
  const hasBody = body.length > 0 && method !== "GET" && method !== "HEAD";
  const request = new Request(url, { method, headers, body: hasBody ? (body as BodyInit) : undefined });
  // Malformed JSON is the caller's mistake, which the standard method's SyntaxError would not say.
  return Object.assign(request, { json: async () => fromJson(body, "the body", BadRequest) });
}

function text(status: number, message: string, ...headers: Answer["headers"]): Answer {
  headers.push(["content-type", "text/plain; charset=utf-8"]);
  return { status, headers, body: toBytes(message) };
}
