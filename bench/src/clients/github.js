// Webhooks as GitHub signs them.

import { createHmac, randomUUID } from "node:crypto";

export const HOOK_MANIFEST = `[hooks.events]
verify = { scheme = "github", secret = "HOOK_SECRET" }`;

/**
 * @param {string} secret
 * @param {object} payload
 */
export function signatureOf(secret, payload) {
  return `sha256=${createHmac("sha256", secret).update(JSON.stringify(payload)).digest("hex")}`;
}

/**
 * The header lines of a new delivery.
 * @param {string} secret
 * @param {object} payload
 */
export function sign(secret, payload) {
  return [
    "x-github-event: issues",
    `x-github-delivery: ${randomUUID()}`,
    `x-hub-signature-256: ${signatureOf(secret, payload)}`,
    "",
  ].join("\r\n");
}
