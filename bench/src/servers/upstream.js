// A stand-in for an outside API, which greets whoever a request names, and counts.

import { once } from "node:events";
import { createServer } from "node:http";

import { greet } from "../work.js";

/** @import { AddressInfo } from "node:net" */
/** @import { Scope } from "../scope.js" */

/**
 * Fails the scope on any request but a POST to `path` with `token`.
 * @param {Scope} scope
 * @param {string} path
 * @param {string} token
 */
export async function startUpstream(scope, path, token) {
  const counts = { connections: 0, requests: 0 };
  const expected = `POST ${path} with Bearer ${token}`;

  // It never closes a connection, so each new one is the caller's choice.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    counts.requests++;
    const got = `${request.method} ${request.url} with ${request.headers.authorization}`;
    if (got !== expected) scope.fail(new Error(`the upstream got ${got}, not ${expected}`));
    let body = "";
    request.setEncoding("utf8").on("data", (text) => (body += text));
    request.on("end", () => {
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify(greet(JSON.parse(body))));
    });
  });
  server.on("connection", () => counts.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());

  const { port } = /** @type {AddressInfo} */ (server.address());
  return { origin: `http://127.0.0.1:${port}`, counts };
}
