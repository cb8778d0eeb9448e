// JSON whose whole numbers keep every digit: one past 2^53 is a `bigint`.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

type Holder = Record<string, unknown>;

export function parse<T>(text: string): T {
  const root: Holder = { value: JSON.parse(text) };
  if (hasRoundedNumber(root)) {
    // A second reading, with the long numbers in quotes, has their digits in the same places.
    const quote = (token: string) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token);
    restoreDigits(root, { value: JSON.parse(text.replace(STRING_OR_NUMBER, quote)) });
  }
  return root.value as T;
}

export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch {
    // Each `bigint` goes as a string behind a mark that the rest of the text does not have.
    const rest = JSON.stringify(value, (_, part) => (typeof part === "bigint" ? 0 : part));
    let mark = "bigint";
    for (let count = 0; rest.includes(mark); count++) mark = `bigint${count}n`;
    const marked = JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `${mark}${part}` : part));
    return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
  }
}

function hasRoundedNumber(root: Holder): boolean {
  const holders = [root];
  for (let holder; (holder = holders.pop());) {
    for (const value of Object.values(holder)) {
      if (typeof value === "string") continue;
      if (isHolder(value)) holders.push(value);
      else if (isRounded(value)) return true;
    }
  }
  return false;
}

function restoreDigits(rounded: Holder, quoted: Holder): void {
  for (const [key, value] of Object.entries(rounded)) {
    const other = quoted[key];
    if (isRounded(value) && typeof other === "string") rounded[key] = BigInt(other);
    else if (isHolder(value)) restoreDigits(value, other as Holder);
  }
}

function isHolder(value: unknown): value is Holder {
  return typeof value === "object" && value !== null;
}

function isRounded(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}
