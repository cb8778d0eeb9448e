// Work that the server carries on by itself: flows, jobs that run again, a schedule and a connector.

import { ACCEPTED } from "../clients.js";
import { endedJobs, groupBy } from "../listing.js";

/** @import { LoadMaker } from "../types.js" */

/** @type {LoadMaker} */
export function flows({ clients, findings }) {
  const started = findings.counter("flows started and signalled");
  /** The name of each job. @type {Map<string, string>} */
  const names = new Map();
  return {
    everyMs: 600,
    async act(turn) {
      const name = `flow-${turn}`;
      const request = { body: name, headers: clients.once(name), expected: ACCEPTED };
      const { id } = (await clients.insist({ ...request, path: "/v1/queues/flows/jobs" })).body;
      names.set(id, name);
      await clients.insist({ ...request, path: `/v1/jobs/${id}/signals/go` });
      started();
    },
    async check(api) {
      const jobs = (await endedJobs(api, "flows")).filter((job) => job.state === "done");
      const results = new Map(jobs.map((job) => [job.id, job.result]));
      const children = groupBy(await endedJobs(api, "orders"), (job) => job.parent);
      findings.require("repeats", jobs.length <= names.size, "a flow became two jobs");
      for (const [id, name] of names) {
        const { signal, child } = results.get(id) ?? {};
        findings.require("durable", signal === name, `${id} did not end with its signal`);
        const receipts = children.get(id)?.map((job) => job.result?.receipt);
        const isOne = receipts?.length === 1 && receipts[0] === child?.receipt;
        findings.require("one commit", isOne, `${id} has children with receipts [${receipts}]`);
      }
      for (const [step, field] of Object.entries({ open: "opened", close: "closed" })) {
        const [roll, tickets] = [`flows/${step}`, jobs.map((job) => job.result[field])];
        findings.checkTickets(roll, tickets, await clients.counter(roll));
      }
    },
  };
}

/** @type {LoadMaker} */
export function rounds({ clients, findings }, random) {
  const started = findings.counter("jobs that run again from a checkpoint");
  /** How many rounds each job is to run. @type {Map<string, number>} */
  const wanted = new Map();
  return {
    everyMs: 700,
    async act(turn) {
      const body = random.between(2, 5);
      const request = { body, headers: clients.once(`${turn}`), expected: ACCEPTED };
      wanted.set(
        (await clients.insist({ ...request, path: "/v1/queues/rounds/jobs" })).body.id,
        body,
      );
      started();
    },
    async check(api) {
      const results = new Map((await endedJobs(api, "rounds")).map((job) => [job.id, job.result]));
      for (const [id, count] of wanted) {
        findings.require(
          "durable",
          results.get(id)?.length === count,
          `${id} has not run ${count} rounds`,
        );
      }
      findings.checkTickets(
        "rounds",
        [...results.values()].flat(),
        await clients.counter("rounds"),
      );
    },
  };
}

/** @type {LoadMaker} */
export function ticks({ clients, findings }) {
  const seen = findings.counter("looks at the schedule that found a new tick");
  const lastTick = async () =>
    Date.parse((await clients.get("/v1/schedules?worker=orders")).schedules[0].last_tick);
  let [first, last, end] = [Infinity, 0, 0];
  return {
    everyMs: 2000,
    async act() {
      const tick = await lastTick();
      if (!(tick > last)) return;
      [first, last] = [Math.min(first, tick), tick];
      seen();
    },
    async settle() {
      end ||= Date.now();
      return (await lastTick()) >= end;
    },
    async check(api) {
      const times = (await endedJobs(api, "ticks"))
        .filter((job) => job.state === "done")
        .map((job) => Date.parse(job.headers.tick));
      const byTick = groupBy(times, (time) => time);
      for (let tick = Math.min(first, ...byTick.keys()); tick < end; tick += 1000) {
        const jobs = byTick.get(tick)?.length ?? 0;
        findings.require("ticks", jobs === 1, `${new Date(tick).toJSON()} made ${jobs} jobs`);
      }
    },
  };
}

/** @type {LoadMaker} */
export function connector({ clients, outside, findings }, random) {
  const made = findings.counter("changes in the connector's source");
  const read = () => clients.counter("read?connection=source");
  const body = {
    worker: "orders",
    destination: { queue: "deliveries" },
    options: {
      poll_delay: "1s",
      max_poll_delay: "1s",
      retry_delay: "200ms",
      max_retry_delay: "1s",
      max_retries: -1,
    },
  };
  return {
    everyMs: 500,
    async act(turn) {
      const path = "/v1/connections/source";
      if (turn === 0) await clients.insist({ method: "PUT", path, body, expected: [200, 201] });
      const count = random.between(1, 8);
      outside.changes += count;
      made(count);
    },
    settle: async () => (await read()) >= outside.changes,
    async check(api) {
      const count = await read();
      const text = `the connector counted ${count} of ${outside.changes} changes`;
      findings.require("one commit", count === outside.changes, text);

      const jobs = (await endedJobs(api, "deliveries")).filter((job) => job.state === "done");
      const byChange = groupBy(jobs, (job) => Number(job.payload.version));
      for (let change = 0; change < outside.changes; change++) {
        const [[job, ...more] = [], [before] = []] = [change, change - 1].map((it) =>
          byChange.get(it),
        );
        findings.require("pipeline", job && !more.length, `change ${change} did not arrive once`);
        const isEarly = job?.payload.id === before?.payload.id && job?.result < before?.result;
        findings.require("key order", !isEarly, `change ${change} passed the one before it`);
      }
      const tickets = jobs.map((job) => job.result);
      const last = await clients.counter("deliveries?connection=source");
      findings.checkTickets("deliveries", tickets, last);
    },
  };
}
