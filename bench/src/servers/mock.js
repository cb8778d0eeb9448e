// A loopback HTTP server that answers JSON, for stand-ins of outside services.

import { once } from "node:events";
import { createServer } from "node:http";

/** @import { IncomingMessage } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { Scope } from "../scope.js" */

/** A connection past this would wait a second for the kernel to try again. */
const BACKLOG = 4096;

/**
 * An `answer` that throws fails the scope. No connection is ever closed, so each new one is the caller's choice.
 * @param {Scope} scope
 * @param {(request: IncomingMessage, body: string) => unknown} answer
 */
export async function startMock(scope, answer) {
  const counts = { connections: 0, requests: 0 };
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    counts.requests++;
    let body = "";
    const respond = async () => {
      const reply = JSON.stringify(await answer(request, body));
      response.setHeader("content-type", "application/json").end(reply);
    };
    request.setEncoding("utf8").on("data", (text) => (body += text));
    request.on("end", () => respond().catch(scope.fail));
  });
  server.on("connection", () => counts.connections++);
  await once(server.listen(0, "127.0.0.1", BACKLOG), "listening");
  scope.defer(() => server.close().closeAllConnections());

  const { port } = /** @type {AddressInfo} */ (server.address());
  return { origin: `http://127.0.0.1:${port}`, counts };
}
