// Somebody who looks at the waiting jobs, and clears away dead letters.

/** @import { LoadMaker } from "../types.js" */

export const UNFINISHED = ["scheduled", "blocked", "ready", "running", "waiting"];

/** @type {LoadMaker} */
export function onlooker({ clients, findings }) {
  const explained = findings.counter("unfinished jobs that said what they wait for");
  return {
    everyMs: 200,
    async act(turn) {
      const path = `/v1/jobs?limit=20&state=${UNFINISHED[turn % UNFINISHED.length]}`;
      const { body } = await clients.ask({ method: "GET", path, expected: [200] });
      for (const { id, state, waiting_for: wait } of body.jobs ?? []) {
        if (!UNFINISHED.includes(state)) continue;
        findings.require("explained", wait?.reason && wait.detail, `${id} is ${state}, silently`);
        explained();
      }
    },
  };
}

/** @type {LoadMaker} */
export function janitor({ clients, findings }) {
  const deleted = findings.counter("dead letters deleted");
  async function clear() {
    for (const filter of ["queue=hostile", "queue=orders&error=as+ordered"]) {
      const { body } = await clients.ask({ path: `/v1/jobs/delete?${filter}`, expected: [200] });
      deleted(body.count ?? 0);
    }
  }
  return {
    everyMs: 5000,
    act: async (turn) => turn > 0 && clear(),
    async check(api) {
      await clear();
      for (const { id, error } of (await api.get("/v1/jobs?state=dead")).jobs) {
        findings.require("durable", false, `${id} is dead: ${error}`);
      }
    },
  };
}
