// `reply`: requests a second that a handler answers with the JSON that it was sent.

import { Connection } from "../http.js";
import { SINGLE } from "../load.js";
import { measureRate, RATE, SIZE } from "./throughput.js";

/** @import { Workload } from "../types.js" */

/** @type {Workload} */
export const reply = {
  name: "reply",
  byDefault: false,
  repeats: true,
  needs: "startEcho",
  metrics: [
    { ...RATE, unit: "replies/s", target: { leastRatio: 2 } },
    { ...SIZE, unit: "replies" },
  ],

  async run({ startEcho, scope, work, scale }) {
    const { origin, pathname } = await startEcho();
    // A body for each client, made once: the less the generator does, the more the ratio says.
    const clients = work.take(SINGLE.clients).map((payload) => ({
      connection: new Connection(scope, origin),
      body: JSON.stringify(payload),
    }));

    /** @param {number} requests */
    async function burst(requests) {
      let sent = 0;
      const started = performance.now();
      await Promise.all(
        clients.map(async ({ connection, body }) => {
          const expected = Buffer.from(body);
          while (sent < requests) {
            sent++;
            const answer = await connection.request(200, "POST", pathname, body);
            if (!answer.equals(expected)) throw new Error(`${body} came back as ${answer}`);
          }
        }),
      );
      return { jobs: sent, seconds: (performance.now() - started) / 1000 };
    }

    return measureRate({ burst }, SINGLE, scale);
  },
};
