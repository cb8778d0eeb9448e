// A connector. It reads a made-up source until you replace `changesAfter` and `fetch`.

const PAGE_SIZE = 100;

/** @type {import("wharfie").Connector<number>} */
export const connector = {
  async synchronise(page, ctx) {
    const documents = await changesAfter(ctx, page.cursor ?? 0);
    for (const { id, title, change } of documents) {
      page.record({ id, title, version: `${change}`, binaries: [{ id: "text", content_type: "text/plain" }] });
    }
    return { cursor: documents.at(-1)?.change, hasMore: documents.length === PAGE_SIZE };
  },

  fetch: (binary) => `The text of ${binary.record}\n`,
};

/**
 * With a real source, this is one call:
 * `(await ensureOk(fetch("http://source.upstream/changes?after=" + change))).json()`
 * @param {import("wharfie").Context} ctx
 * @param {number} change Counts up with every change in the source.
 */
async function changesAfter(ctx, change) {
  const length = Math.min(Number(ctx.config("documents")) - change, PAGE_SIZE);
  const changes = Array.from({ length }, (_, index) => change + index + 1);
  return changes.map((change) => ({ id: `doc-${change}`, title: `Document ${change}`, change }));
}
