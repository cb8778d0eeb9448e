// Imports a spreadsheet's export into a CRM. A job names a blob of CSV: `{"file": "blob_…"}`.
//
// Each batch is a step, so a retry goes on where the last attempt stopped. Rows that cannot be
// imported come back as a second CSV, for whoever uploaded the first.

import Papa from "papaparse";
import { checked, ensureOk, Fatal } from "wharfie";
import * as z from "zod";

const Upload = z.object({ file: z.string() });

const Contact = z.object({
  name: z.string().trim().min(1, "is empty"),
  email: z.string().trim().toLowerCase().pipe(z.email("is not an address")),
  company: z.string().trim().optional(),
});

export const task = checked(Upload, async ({ file }, ctx) => {
  const { contacts, faults } = read(ctx.blobs.open(file).text());
  // Recorded, since a change of the config between two attempts would move the batches' bounds.
  const size = await ctx.step("batch size", () => z.int().positive().parse(ctx.config("batch_size")));

  for (let start = 0; start < contacts.length; start += size) {
    await ctx.step(`contacts from ${start}`, async () => {
      const headers = { "Content-Type": "application/json", "Idempotency-Key": ctx.job.idempotencyKey };
      const body = JSON.stringify(contacts.slice(start, start + size));
      await ensureOk(fetch("http://crm.upstream/contacts", { method: "POST", headers, body }));
    });
    ctx.reportProgress((start + size) / contacts.length);
  }

  const report = faults.length ? await ctx.blobs.put("text/csv", Papa.unparse(faults)) : null;
  return { imported: contacts.length, rejected: faults.length, report };
});

function read(csv: string) {
  const transformHeader = (name: string) => name.trim().toLowerCase();
  const { data, errors, meta } = Papa.parse(csv, { header: true, skipEmptyLines: "greedy", transformHeader });
  const missing = ["name", "email"].filter((column) => !meta.fields?.includes(column));
  if (missing.length) throw new Fatal(`the file has no column ${missing.join(" or ")}; name it in the first row`);
  // An open quote swallows the rows after it.
  const broken = errors.find(({ type }) => type === "Quotes");
  if (broken) throw new Fatal(`the file is not CSV: ${broken.message}; export it again`);

  const contacts: z.infer<typeof Contact>[] = [];
  const faults: { contact: number; fault: string }[] = [];
  data.forEach((row, index) => {
    const parsed = Contact.safeParse(row);
    if (parsed.success) return void contacts.push(parsed.data);
    const fault = parsed.error.issues.map(({ path, message }) => `${path.join(".")} ${message}`).join("; ");
    faults.push({ contact: index + 1, fault });
  });
  return { contacts, faults };
}
