// Drives the dashboard in Chromium, against a server that has the guest `probe` and no jobs.
// Arguments: the browser's path, the server's URL, its admin token, and a folder with probe.wasm and probe.toml.

/// <reference lib="dom" />

import assert from "node:assert/strict";
import { join } from "node:path";

import { chromium } from "playwright-core";

const [executablePath, url = "", token = "", folder = ""] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="document.title='broken'"><script>document.title='broken'</script>`;
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
async function api(method, path, body) {
  const headers = { authorization: `Bearer ${token}` };
  const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  assert(reply.ok, `${method} ${path} gave ${reply.status}`);
  return reply.status === 204 ? undefined : reply.json();
}

/** @param {object} script */
const run = (script) => api("POST", "/v1/queues/probe/jobs?wait=2m", script);

const browser = await chromium.launch({ executablePath, args: QUIET });
try {
  const page = await browser.newPage();
  // The limit is only there to end a test that hangs.
  page.setDefaultTimeout(90_000);
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (sent) => sent.url().startsWith(url) || complaints.push(sent.url()));
  // The refresh runs on this clock, so that nothing has to wait for it.
  await page.clock.install();

  /** @param {string} name */
  const button = (name) => page.locator("main").getByRole("button", { name, exact: true });
  /** @param {string} name */
  const answer = (name) => page.getByRole("dialog").getByRole("button", { name }).click();
  /** @param {import("playwright-core").Locator} wanted */
  async function refreshUntil(wanted) {
    for (let round = 0; !(await wanted.isVisible()); round++) {
      assert(round < 200, `${wanted} never came`);
      await page.clock.fastForward(4000);
      await wanted.waitFor({ timeout: 400 }).catch(() => {});
    }
  }

  const failed = await run({ steps: [{ log: MARKUP }, { require_key: "mended" }] });
  assert.equal(failed.state, "dead");

  // Signing in leads on to the page that was wanted, and leaves nothing for a script to read.
  await page.goto(`${url}/ui/queues/probe`);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "probe", level: 1 }).waitFor();
  assert.equal(await page.evaluate(() => document.cookie), "");
  await page.keyboard.press("Tab");
  assert.equal(await page.locator(":focus").textContent(), "Skip to the content");

  // A refresh keeps typed text, the caret, the focus and the scroll position.
  const payload = page.getByLabel("Payload, as JSON");
  await payload.fill('{"half typed');
  await page.keyboard.press("ArrowLeft");
  await run({ then: { fatal: "the mailbox of order 17 is full" } });
  await refreshUntil(page.getByText("the mailbox of order * is full"));
  await page.keyboard.type("!");
  assert.equal(await payload.inputValue(), '{"half type!d');
  assert((await page.evaluate(() => scrollY)) > 0);

  // So does a refusal, which the browser notes in its console.
  await button("Enqueue").click();
  await page.getByRole("status").getByText("line 1").waitFor();
  assert.equal(await payload.inputValue(), '{"half type!d');
  assert.match(complaints.pop() ?? "", /status of 400/);

  // A hidden tab asks for nothing, and catches up when it is shown.
  /** @param {boolean} value */
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  let requests = 0;
  await page.exposeFunction("countRequest", () => requests++);
  await page.evaluate(() => {
    const original = fetch;
    window.fetch = (...given) => (Reflect.get(window, "countRequest")(), original(...given));
  });
  await page.clock.fastForward(60_000);
  await run({ then: { fatal: "missed while hidden" } });
  assert.equal(requests, 0);
  await setHidden(false);
  await page.getByText("missed while hidden").waitFor();
  assert(requests > 0);

  // From the first page to the failed job, whose markup is text.
  await page.getByRole("link", { name: "Overview" }).click();
  await page.locator("#card-why-jobs-died").getByRole("link", { name: "mended" }).click();
  await page.getByRole("heading", { name: failed.id }).waitFor();
  assert.equal(await page.locator("#error pre").textContent(), failed.error);
  assert((await page.locator("#card-payload").textContent())?.includes(JSON.stringify(MARKUP)));
  assert((await page.getByRole("group", { name: "Log" }).textContent())?.includes(MARKUP));
  assert.equal(await page.locator("main img, main script").count(), 0);

  // Deleting asks first, and going back does nothing.
  await button("Delete").click();
  await answer("Go back");

  await api("PUT", "/v1/workers/probe/state/mended", true);
  await button("Retry").click();
  await page.getByRole("status").getByText("is back in its queue").waitFor();
  await refreshUntil(page.getByRole("heading", { name: "Result" }));
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.equal(await page.title(), `${failed.id} · Wharfie`);

  // A new version, and back.
  await page.getByRole("link", { name: "Workers" }).click();
  await page.locator("#worker-probe").getByRole("link").first().click();
  await page.getByLabel("Manifest, if not embedded").setInputFiles(join(folder, "probe.toml"));
  await page.getByLabel("Component").setInputFiles(join(folder, "probe.wasm"));
  await button("Deploy").click();
  await page.locator("#version-2").getByText("active").waitFor();
  await page.locator("#card-config").getByText("second").waitFor();
  await button("Roll back").click();
  await answer("Roll back");
  await page.locator("#version-1").getByText("active", { exact: true }).waitFor();

  // No page is wider than a phone.
  await page.setViewportSize({ width: 360, height: 740 });
  for (const path of ["/", "/ui/jobs", `/ui/jobs/${failed.id}`, "/ui/workers/probe"]) {
    await page.goto(url + path);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
  }

  // A link from elsewhere comes with no cookie, and still finds the session.
  await page.goto("about:blank");
  await page.setContent(`<a href="${url}/ui/errors">An alert</a>`);
  await page.getByRole("link").click();
  await page.getByRole("heading", { name: "Dead letters" }).waitFor();

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.deepEqual(complaints, []);
  console.log(JSON.stringify({ retried: failed.id }));
} finally {
  await browser.close();
}
