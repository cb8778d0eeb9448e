// Deploys `tests/guests/chaos`, as the worker that the load runs on and under other names.

import { signatureOf } from "../clients/github.js";

/** @import { Clients } from "./clients.js" */
/** @import { Order, Request } from "./types.js" */

/** No fault is to use up a job's tries. */
const RETRY = `retry = { attempts = 1000, delay = "200ms", backoff = "fixed" }`;
/** Each queue, with its own limits. */
const QUEUES = {
  orders: "",
  receipts: "",
  ticks: "",
  flows: "",
  deliveries: "",
  sequels: "",
  rounds: `concurrency = 4\nrate = "100/s"`,
};
const HOOK_SECRET = "the secret of the hook";

/**
 * An order as a webhook that GitHub might have sent.
 * @type {(order: Order) => Request}
 */
export function signed(order) {
  const signature = signatureOf(HOOK_SECRET, order);
  const headers = { "x-github-delivery": order.name, "x-hub-signature-256": signature };
  return { path: "/hooks/orders/orders", body: order, headers, expected: [200] };
}

export class Worker {
  #clients;
  #component;
  #manifest;

  /**
   * @param {Clients} clients
   * @param {Buffer} component
   * @param {string} upstream
   * @param {boolean} isSoak
   */
  constructor(clients, component, upstream, isSoak) {
    this.#clients = clients;
    this.#component = new Blob([new Uint8Array(component)]);
    /** How long anything is kept. */
    this.retention = isSoak ? "30s" : "7d";
    const policy = `${RETRY}\nretention = "${this.retention}"`;
    const queues = Object.entries(QUEUES).map(
      ([name, own]) => `[queues.${name}]\n${policy}\n${own}`,
    );
    this.#manifest = `
      ${queues.join("\n")}
      [upstreams.outside]
      url = "${upstream}"
      [hooks.orders]
      verify = { scheme = "github", secret = "HOOK_SECRET" }
      queue = "orders"
      ${isSoak ? `delivery_id = "none"` : ""}
      [hooks.tickets]
      verify = "none"
      reply = true
      [schedules.each-second]
      every = "1s"
      queue = "ticks"
      missed = "all"
      overlap = "allow"`;
  }

  async setUp() {
    const secret = { path: "/v1/secrets/HOOK_SECRET", body: new Blob([HOOK_SECRET]) };
    await this.#clients.insist({ method: "PUT", ...secret, expected: [204] });
    await this.release(0);
  }

  /**
   * Deploys a version of the main worker.
   * @param {number} number
   */
  release(number) {
    return this.deploy("orders", `${this.#manifest}\n[config]\nrelease = ${number}`);
  }

  /**
   * @param {string} name
   * @param {string} [sections]
   */
  async deploy(name, sections) {
    return (await this.#clients.insist(this.upload(name, sections))).body;
  }

  /** @type {(name: string, sections?: string) => Request} */
  upload(name, sections = "") {
    const body = new FormData();
    body.set("component", this.#component);
    body.set("manifest", `name = "chaos"\n[connector]\n${sections}`);
    return { method: "PUT", path: `/v1/workers/${name}`, body, expected: [200, 201], isSlow: true };
  }
}
