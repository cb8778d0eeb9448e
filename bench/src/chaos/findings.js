// What a run has shown: the promises that were broken, and how often each thing really happened.

import { formatNumber } from "../statistics.js";

const EXAMPLES = 5;

/**
 * @typedef {"durable" | "one commit" | "ownership" | "no lost update" | "key order" | "repeats"
 *   | "idempotency key" | "ticks" | "pipeline" | "sandbox" | "bounded" | "explained" | "progress"
 *   | "clear answers" | "synced" | "flat"} Subject
 */

export class Findings {
  /** @type {Map<Subject, string[]>} */
  #violations = new Map();
  /** @type {Map<string, number>} */
  #counts = new Map();

  /**
   * @param {Subject} subject
   * @param {unknown} holds
   * @param {string} otherwise
   */
  require(subject, holds, otherwise) {
    if (holds) return;
    if (!this.#violations.has(subject)) this.#violations.set(subject, []);
    this.#violations.get(subject)?.push(otherwise);
  }

  /**
   * Gives what counts an event. The run fails if it never happens.
   * @param {string} event
   */
  counter(event) {
    const add = (count = 1) => void this.#counts.set(event, (this.#counts.get(event) ?? 0) + count);
    add(0);
    return add;
  }

  get missing() {
    return [...this.#counts].filter(([, count]) => count === 0).map(([event]) => event);
  }

  /**
   * Gives the counts, or throws them with all that is wrong.
   * @param {string} title
   */
  conclude(title) {
    const counts = [...this.#counts].map(([event, n]) => `${formatNumber(n).padStart(9)} ${event}`);
    const faults = [...this.#violations].flatMap(([subject, cases]) => [
      `BROKEN: ${subject} (${cases.length})`,
      ...cases.slice(0, EXAMPLES).map((text) => `  ${text}`),
    ]);
    faults.push(...this.missing.map((event) => `NEVER HAPPENED: ${event}`));
    if (faults.length > 0) throw new Error([`${title}: failed`, ...counts, ...faults].join("\n"));
    return [...counts, `${title}: passed`].join("\n");
  }

  /**
   * Checks the tickets that were drawn from one roll against the last that it gave.
   * @param {string} roll
   * @param {number[]} tickets
   * @param {number} last
   * @param {number} [unseen] How many more may have been drawn.
   */
  checkTickets(roll, tickets, last, unseen = 0) {
    const twice = tickets.length - new Set(tickets).size;
    this.require("no lost update", twice === 0, `${roll} gave ${twice} tickets twice`);
    this.require(
      "one commit",
      last >= tickets.length && last <= tickets.length + unseen,
      `${roll} stands at ${last}, but ${tickets.length} tickets were seen`,
    );
  }
}
