// The upstream that guests call. It numbers and notes each call, and can be broken or slowed.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** @import { ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { Scope } from "../scope.js" */
/** @typedef {{ number: number, subject: string, key: string }} Call */

const PAGE = 20;

export class Outside {
  origin = "";
  /** @type {Call[]} */
  calls = [];
  /** How many changes its feed has for the connector. */
  changes = 0;
  /** Deals with requests in its place. @type {((response: ServerResponse) => void) | undefined} */
  breakage;
  /** Decides when a call is answered. @type {((call: Call, answer: () => void) => void) | undefined} */
  gate;

  /** @param {Scope} scope */
  async start(scope) {
    const server = createServer(async (request, response) => {
      const body = await json(request).catch(() => undefined);
      if (body === undefined) return void response.destroy();
      if (request.url === "/changes") {
        return this.#answer(response, Math.min(Number(body) + PAGE, this.changes));
      }
      const key = String(request.headers["idempotency-key"]);
      const call = { number: this.calls.length, subject: String(body), key };
      this.calls.push(call);
      const answer = () => this.#answer(response, call.number);
      if (this.gate) this.gate(call, answer);
      else answer();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    scope.defer(() => server.close().closeAllConnections());
    this.origin = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
    return this;
  }

  /**
   * @param {ServerResponse} response
   * @param {number} value
   */
  #answer(response, value) {
    if (this.breakage) this.breakage(response);
    else response.end(String(value));
  }
}
