// One kept-alive HTTP/1.1 connection with one request in flight. It is written on node:net because
// the load generator shares its cores with the server, and Node's general clients cost more CPU
// for a request than the server does.

import { connect } from "node:net";

/** @import { Scope } from "./scope.js" */

/** Every connection reads into this, and copies what it keeps. */
const READ_BUFFER = Buffer.allocUnsafe(256 * 1024);

export class Connection {
  #socket;
  #headers;
  /** @type {Reply | undefined} */
  #reply;
  /** @type {Error | undefined} */
  #failure;

  /**
   * @param {Scope} scope
   * @param {string} origin
   * @param {string} [token]
   */
  constructor(scope, origin, token) {
    const { host, hostname, port } = new URL(origin);
    this.#headers = `host: ${host}\r\n${token ? `authorization: Bearer ${token}\r\n` : ""}`;
    const callback = (/** @type {number} */ length) => {
      this.#reply?.add(Buffer.from(READ_BUFFER.subarray(0, length)));
      return true;
    };
    const onread = { buffer: READ_BUFFER, callback };
    this.#socket = connect({ host: hostname, port: Number(port), noDelay: true, onread });
    this.#socket.on("error", (error) => (this.#failure = error));
    this.#socket.on("close", () => {
      this.#failure ??= new Error("the server closed the connection");
      this.#reply?.reject(this.#failure);
    });
    scope.defer(() => this.close());
  }

  close() {
    this.#socket.destroy();
  }

  /**
   * Gives the whole body of the reply, or rejects if its status is not `expected`.
   * @param {number} expected
   * @param {"GET" | "POST" | "PUT" | "DELETE"} method
   * @param {string} path
   * @param {string | Buffer} [body]
   * @param {string} [type]
   * @param {string} [headers] Further header lines, each ending in CRLF.
   * @returns {Promise<Buffer>}
   */
  request(expected, method, path, body = "", type = "application/json", headers = "") {
    if (this.#failure) return Promise.reject(this.#failure);
    const content = `content-type: ${type}\r\ncontent-length: ${Buffer.byteLength(body)}`;
    const head = `${method} ${path} HTTP/1.1\r\n${this.#headers}${headers}${content}\r\n\r\n`;
    return new Promise((resolve, reject) => {
      this.#reply = new Reply(reject, (status, reply) => {
        if (status === expected) resolve(reply);
        else reject(new Error(`${method} ${path} gave ${status}, not ${expected}: ${reply}`));
      });
      this.#socket.write(
        typeof body === "string" ? head + body : Buffer.concat([Buffer.from(head), body]),
      );
    });
  }

  /**
   * @param {string} path
   * @returns {Promise<any>}
   */
  async getJson(path) {
    return JSON.parse((await this.request(200, "GET", path)).toString());
  }
}

/** A reply on its way in. The server always states its length. */
class Reply {
  /** @type {Buffer[]} */
  #chunks = [];
  #received = 0;
  /** @type {{ status: number, start: number, end: number } | undefined} */
  #head;

  /**
   * @param {(error: Error) => void} reject
   * @param {(status: number, body: Buffer) => void} finish
   */
  constructor(reject, finish) {
    this.reject = reject;
    this.finish = finish;
  }

  /** @param {Buffer} chunk */
  add(chunk) {
    this.#chunks.push(chunk);
    this.#received += chunk.length;
    const whole = () => (this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks));
    this.#head ??= readHead(whole());
    if (this.#head && this.#received >= this.#head.end) {
      this.finish(this.#head.status, whole().subarray(this.#head.start));
    }
  }
}

/** @param {Buffer} bytes */
function readHead(bytes) {
  const blank = bytes.indexOf("\r\n\r\n");
  if (blank < 0) return undefined;
  const text = bytes.toString("latin1", 0, blank);
  const length = Number(/\r\ncontent-length: (\d+)/i.exec(text)?.[1] ?? 0);
  return { status: Number(text.slice(9, 12)), start: blank + 4, end: blank + 4 + length };
}
