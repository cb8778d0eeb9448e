// `reply`: requests a second that a handler answers with the JSON that it was sent.

import { Connection } from "../http.js";
import { SINGLE } from "../load.js";
import { timeShared } from "../timing.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Workload } from "../types.js" */

/** @type {Workload} */
export const reply = {
  name: "reply",
  byDefault: false,
  repeats: true,
  needs: "startEcho",
  metrics: [
    { ...RATE, unit: "replies/s", target: { leastRatio: 2.5 } },
    { ...SIZE, unit: "replies" },
  ],

  async run({ startEcho, scope, work, scale }) {
    const { origin, pathname } = await startEcho();
    // A body for each client, made once: the less the generator does, the more the ratio says.
    const clients = work.take(SINGLE.clients).map((payload) => ({
      connection: new Connection(scope, origin),
      body: JSON.stringify(payload),
      expected: Buffer.from(JSON.stringify(payload)),
    }));

    /** @param {number} requests */
    const burst = (requests) =>
      timeShared(clients, requests, async ({ connection, body, expected }) => {
        const answer = await connection.request(200, "POST", pathname, body);
        if (!answer.equals(expected)) throw new Error(`${body} came back as ${answer}`);
      });

    return measureRate({ burst }, SINGLE, scale);
  },
};
