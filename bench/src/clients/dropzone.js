// DropZone's protocol.

import { randomUUID } from "node:crypto";

import { Connection } from "../http.js";

/** @import { Scope } from "../scope.js" */
/** @import { Server } from "../types.js" */

const TOKEN = randomUUID();
const NO_QUOTA = JSON.stringify({ MaxPayloadCount: 2 ** 31 - 1, MaxPayloadSize: 2 ** 50 });

/** The variables that turn DropZone on for these clients. */
export const DROPZONE_SETTINGS = {
  WHARFIE_DROPZONE_ACCESS_TOKEN: TOKEN,
  WHARFIE_DROPZONE_ADMIN_TOKEN: randomUUID(),
  WHARFIE_DROPZONE_MAX_ZONES: "100",
};

/** A client of one zone, with one request in flight at a time. */
export class Zone {
  #connection;
  #name;

  /**
   * @param {Scope} scope
   * @param {Server} server
   * @param {string} name
   */
  constructor(scope, server, name) {
    this.#connection = new Connection(scope, server.origin());
    this.#name = name;
  }

  liftQuotas() {
    return this.#call(201, "POST", "metrics", NO_QUOTA, "application/json");
  }

  /** @param {string | Buffer} text */
  dropOff(text) {
    return this.#call(201, "POST", "payload/dropoff", text);
  }

  pickUp() {
    return this.#call(200, "GET", "payload/pickup");
  }

  checkEmpty() {
    return this.#call(204, "GET", "payload/pickup");
  }

  /** @type {(expected: number, method: "GET" | "POST", route: string, body?: string | Buffer, type?: string) => Promise<Buffer>} */
  #call(expected, method, route, body, type = "text/plain; charset=utf-8") {
    const path = `/dropzone/api/${route}/${this.#name}`;
    return this.#connection.request(
      expected,
      method,
      path,
      body,
      type,
      `accesstoken: ${TOKEN}\r\n`,
    );
  }
}
