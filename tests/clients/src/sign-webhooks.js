// Prints a delivery for each sender, signed by that sender's own library. Nothing is sent anywhere.
// Usage: sign-webhooks.js SECRET BASE_URL, where a hook's URL is BASE_URL/NAME.

import { createHmac } from "node:crypto";

import { sign as signForGithub } from "@octokit/webhooks-methods";
import { getHmac as signForShopify } from "@shopify/shopify-api/test-helpers";
import bolt from "@slack/bolt";
import { Webhook as StandardWebhook } from "standardwebhooks";
import Stripe from "stripe";
import { Webhook as SvixWebhook } from "svix";
import twilio from "twilio";

/**
 * @typedef {object} Delivery
 * @property {string} target The hook's name, with any query.
 * @property {string} body
 * @property {Record<string, string>} headers Those that are no credential.
 * @property {[string, string]} signature Its header, and that header's value.
 * @property {string} [method]
 * @property {boolean} [stale] Whether it was signed an hour ago.
 */

const [secret = "", base = ""] = process.argv.slice(2);
const JSON_TYPE = { "content-type": "application/json" };
const FORM_TYPE = { "content-type": "application/x-www-form-urlencoded" };
const now = Math.floor(Date.now() / 1000);

/** @param {object} fields */
const json = (fields) => JSON.stringify({ ...fields, name: "Zoë 🚢" }, null, 1);

/** @type {(prefix: "webhook" | "svix", time: number) => Delivery} */
function standard(prefix, time) {
  const [id, body] = [`msg_${prefix}`, json({})];
  const signer = prefix === "svix" ? new SvixWebhook(secret) : new StandardWebhook(secret);
  return {
    target: "standard",
    body,
    headers: { ...JSON_TYPE, [`${prefix}-id`]: id, [`${prefix}-timestamp`]: `${time}` },
    signature: [`${prefix}-signature`, signer.sign(id, new Date(time * 1000), body)],
  };
}

/** @type {(target: string, body: string, headers: Delivery["headers"]) => Promise<Delivery>} */
async function github(target, body, headers) {
  const signature = await signForGithub(secret, body);
  return { target, body, headers, signature: ["x-hub-signature-256", signature] };
}

/** @type {(timestamp: number) => Delivery} */
function stripe(timestamp) {
  const payload = json({ id: "evt_1" });
  const header = Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp });
  return {
    target: "stripe",
    body: payload,
    headers: JSON_TYPE,
    signature: ["stripe-signature", header],
  };
}

/**
 * Slack's library only verifies, so it is asked to vouch for a signature that is made here.
 * @type {(body: string, headers: Delivery["headers"]) => Delivery}
 */
function slack(body, headers) {
  const signature = `v0=${createHmac("sha256", secret).update(`v0:${now}:${body}`).digest("hex")}`;
  bolt.verifySlackRequest({
    signingSecret: secret,
    body,
    headers: { "x-slack-signature": signature, "x-slack-request-timestamp": now },
  });
  return {
    target: "slack",
    body,
    headers: { ...headers, "x-slack-request-timestamp": `${now}` },
    signature: ["x-slack-signature", signature],
  };
}

/** @type {(target: string, fields: Record<string, string>, rest: Partial<Delivery>) => Delivery} */
function twilioCall(target, fields, { headers, ...rest }) {
  const signature = twilio.getExpectedTwilioSignature(secret, `${base}/${target}`, fields);
  return {
    target,
    body: new URLSearchParams(fields).toString(),
    headers: { ...headers, "i-twilio-idempotency-token": target },
    signature: ["x-twilio-signature", signature],
    ...rest,
  };
}

const body = json({});
const form = new URLSearchParams({ payload: body }).toString();

/** @type {Delivery[]} */
const deliveries = [
  standard("webhook", now),
  standard("svix", now),
  { ...standard("webhook", now - 3600), stale: true },
  await github("github", body, { ...JSON_TYPE, "x-github-delivery": "1" }),
  await github("github", form, { ...FORM_TYPE, "x-github-delivery": "2" }),
  await github("meta", body, JSON_TYPE),
  stripe(now),
  { ...stripe(now - 3600), stale: true },
  slack(json({ type: "event_callback", event_id: "Ev1" }), JSON_TYPE),
  {
    target: "shopify",
    body,
    headers: { ...JSON_TYPE, "x-shopify-webhook-id": "1" },
    signature: ["x-shopify-hmac-sha256", signForShopify(body, secret)],
  },
  twilioCall("twilio?a=1", { To: "+1555", Body: "Zoë & co" }, { headers: FORM_TYPE }),
  twilioCall("twilio?From=%2B1555", {}, { method: "GET" }),
  twilioCall(
    `twilio?bodySHA256=${twilio.getExpectedBodyHash(body)}`,
    {},
    { body, headers: JSON_TYPE },
  ),
];
const slackHandshake = slack(json({ challenge: "<b>3eZ", type: "url_verification" }), JSON_TYPE);
console.log(JSON.stringify({ deliveries, slackHandshake }));
