// The twin of `../../chores`, for the chores whose cost depends on the language.

import { crunch } from "./crunch.js";

/** @typedef {{ n: number, pad?: string, chore?: string, times: number }} Order */

/** @type {Record<string, (order: Order, ctx: import("wharfie").Context) => number | Promise<number>>} */
const CHORES = {
  crunch: ({ times }) => crunch(times),

  state({ n, times }, { state }) {
    let done = 0;
    for (let key = 0; key < times / 2; key++) {
      if (state.get(`${n}/${key}`) === undefined) done += 2;
      state.set(`${n}/${key}`, n);
    }
    return done;
  },

  async call({ n }) {
    const body = JSON.stringify({ name: `${n}` });
    const response = await fetch("http://api.upstream/greet", { method: "POST", body });
    return Number((await response.json()).greeting === `Hello, ${n}!`);
  },
};

/** @type {import("wharfie").Task<Order>} */
export const task = async (order, ctx) => {
  const value = order.chore ? await CHORES[order.chore](order, ctx) : 0;
  return { n: order.n, length: order.pad?.length ?? 0, value };
};
