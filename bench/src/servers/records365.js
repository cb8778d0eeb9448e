// A stand-in for Records365 and its authority, which keeps the id of each item that it is sent.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { startMock } from "./mock.js";

/** @import { Scope } from "../scope.js" */

/**
 * @param {Scope} scope
 * @param {string} folder For Wharfie's settings file.
 */
export async function startRecords365(scope, folder) {
  const token = randomUUID();
  /** @type {string[]} */
  const received = [];
  const { origin } = await startMock(scope, ({ url, headers }, body) => {
    if (url?.endsWith("/oauth2/v2.0/token")) return { access_token: token, expires_in: 3600 };
    assert.equal(`${url} ${headers.authorization}`, `/connector/api/Items Bearer ${token}`);
    received.push(JSON.parse(body).externalId);
    return {};
  });

  const file = join(folder, "settings.toml");
  await writeFile(
    file,
    `[records365.registrations.default]
url = "${origin}"
authority = "${origin}"
client_id = "${randomUUID()}"
client_secret = "${randomUUID()}"
audience = "api://records365"`,
  );
  const destination = { records365: { connector: randomUUID(), tenant: randomUUID() } };
  return { settings: { WHARFIE_CONFIG: file }, destination, received };
}
