const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const whole = new Intl.NumberFormat("en");
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const count = (n) => (n < 10 ? small.format(n) : n < 100_000 ? whole.format(Math.round(n)) : compact.format(n));
export const rate = (flow) => (flow?.rate == null ? "–" : `${count(flow.rate)}/s`);
export const time = (ms) => (Math.abs(ms) < 8.6e15 ? clock.format(ms) : String(ms));
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${count(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms) {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  const [length, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${unit}`;
}
