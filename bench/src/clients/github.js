// Webhooks as GitHub signs them.

import { createHmac, randomUUID } from "node:crypto";

export const HOOK_MANIFEST = `[hooks.events]
verify = { scheme = "github", secret = "HOOK_SECRET" }`;

/**
 * The header lines of a new delivery.
 * @param {string} secret
 * @param {object} payload
 */
export function sign(secret, payload) {
  const signature = createHmac("sha256", secret).update(JSON.stringify(payload)).digest("hex");
  return [
    "x-github-event: issues",
    `x-github-delivery: ${randomUUID()}`,
    `x-hub-signature-256: sha256=${signature}`,
    "",
  ].join("\r\n");
}
