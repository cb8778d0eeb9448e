// Changes to the bindings that ComponentizeJS generates. They rest on its pinned version.

// The bindings run in a realm of their own, so what they make would fail the author's `instanceof`.
const AUTHORS_ERRORS = "const { Error, RangeError, TypeError } = contentGlobal;";
const COPY_OF_BYTES = /new Uint8Array\(\$memory\.buffer\.slice\((\w+), \1 \+ (\w+) \* 1\)\)/g;
const AUTHORS_COPY = "new contentGlobal.Uint8Array(new Uint8Array($$memory.buffer, $1, $2))";

/** Replaces their own, which measures a string in a loop that the engine only interprets. */
const QUICK_STRINGS = `
function _utf8AllocateAndEncode(text, realloc, memory) {
  if (typeof text !== "string") throw new TypeError("expected a string, but got " + typeof text);
  if (text.length === 0) return { ptr: 1, len: 0 };
  const bytes = TEXT_ENCODER_UTF8.encode(text);
  const ptr = realloc(0, 0, 1, bytes.length);
  new Uint8Array(memory.buffer, ptr, bytes.length).set(bytes);
  return { ptr, len: bytes.length };
}`;

/** @param {string} bindings */
export function mend(bindings) {
  // Each call would build the arguments of a debug log that is never on.
  const quiet = bindings.replaceAll("  _debugLog(", "  if (false) _debugLog(");
  return AUTHORS_ERRORS + quiet.replace(COPY_OF_BYTES, AUTHORS_COPY) + QUICK_STRINGS;
}
