// The twin of `../../chores/src/crunch.rs`.

const LETTERS = 200;

/** @param {number} pairs */
export function crunch(pairs) {
  let [seed, sum] = [1, 0];
  const word = () => Array.from({ length: LETTERS }, () => (seed = (seed * 75) % 65_537) % 4);
  for (let pair = 0; pair < pairs; pair++) sum += distance(word(), word());
  return sum;
}

/** @type {(from: number[], to: number[]) => number} */
function distance(from, to) {
  const row = Array.from({ length: to.length + 1 }, (_, at) => at);
  for (const old of from) {
    let diagonal = row[0]++;
    for (let at = 0; at < to.length; at++) {
      const least = Math.min(diagonal + (old === to[at] ? 0 : 1), row[at] + 1, row[at + 1] + 1);
      diagonal = row[at + 1];
      row[at + 1] = least;
    }
  }
  return row[to.length];
}
