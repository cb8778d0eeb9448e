// One kept-alive HTTP connection. It uses undici's dispatch because fetch and node:http cost more
// CPU for a request than the server under test does.

import { Client } from "undici";

/** @import { Scope } from "./scope.js" */

export class Connection {
  #client;
  #headers;

  /**
   * @param {Scope} scope
   * @param {string} origin
   * @param {string} token
   */
  constructor(scope, origin, token) {
    this.#client = new Client(origin);
    this.#headers = { authorization: `Bearer ${token}` };
    scope.defer(() => this.#client.destroy());
  }

  /**
   * Gives the whole body of the reply, or rejects if its status is not `expected`.
   * @param {number} expected
   * @param {"GET" | "POST" | "PUT"} method
   * @param {string} path
   * @param {string | Buffer} [body]
   * @returns {Promise<Buffer>}
   */
  request(expected, method, path, body, type = "application/json") {
    const headers = body ? { ...this.#headers, "content-type": type } : this.#headers;
    return new Promise((resolve, reject) => {
      /** @type {Buffer[]} */
      const chunks = [];
      let status = 0;
      this.#client.dispatch(
        { method, path, headers, body },
        {
          onConnect() {},
          onHeaders(code) {
            status = code;
            return true;
          },
          onData(chunk) {
            chunks.push(chunk);
            return true;
          },
          onComplete() {
            const reply = Buffer.concat(chunks);
            if (status === expected) resolve(reply);
            else reject(new Error(`${method} ${path} gave ${status}, not ${expected}: ${reply}`));
          },
          onError: reject,
        },
      );
    });
  }

  /** @param {string} path */
  async getJson(path) {
    return JSON.parse((await this.request(200, "GET", path)).toString());
  }
}
