// Which answers of an HTTP service are worth a retry.

import { decoder } from "./body.js";
import { CallError, type Refusal } from "./errors.js";

const EXCERPT_BYTES = 512;

/** Gives a 2xx or 304 response back, and throws a `CallError` with the start of any other's body. */
export async function ensureOk(pending: Response | Promise<Response>): Promise<Response> {
  const response = await pending;
  const { status } = response;
  if (response.ok || status === 304) return response;
  const location = status < 400 && response.headers.get("location")?.split("?")[0];
  const redirect = location ? `, a redirect to "${location}", which is not followed; call that URL` : "";
  const start = await excerpt(response);
  const message = `the upstream answered ${status}${redirect}${start && `: ${start}`}`;
  throw new CallError(refusalOf(status), message, { status });
}

function refusalOf(status: number): Refusal {
  if ([401, 403, 407].includes(status)) return "denied";
  return status >= 500 || [408, 409, 423, 425, 429].includes(status) ? "other" : "invalid";
}

async function excerpt(response: Response): Promise<string> {
  try {
    const piece = await response.body?.getReader().read();
    const text = decoder.decode(piece?.value?.subarray(0, EXCERPT_BYTES) ?? new Uint8Array());
    // By this mark the host knows to mask a secret of which only the start is left.
    const cut = (piece?.value?.length ?? 0) > EXCERPT_BYTES ? "…" : "";
    return text.replace(/\s+/g, " ").trim() + cut;
  } catch {
    // The status says enough if the body breaks off.
    return "";
  }
}
