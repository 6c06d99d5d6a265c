// Numbers and times as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });

const decimal = formatter({ maximumFractionDigits: 3 });
const significant = formatter({ maximumSignificantDigits: 3 });

export function score(value) {
  if (value === null) return "not finite";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1e6 ? whole(value) : size < 1 ? significant(value) : decimal(value);
}

/** One format for a column of scores, so that their points line up. */
export function scoreColumn(values) {
  if (values.every(Number.isInteger) || values.some((value) => Math.abs(value) >= 1e6)) return score;
  const fixed = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
  return (value) => (value && Math.abs(value) < 0.01 ? score(value) : fixed(value));
}

export const json = (value, indent) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(part) : part), indent);

export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${significant(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const UNITS = { d: 86400000, h: 3600000, m: 60000, s: 1000, ms: 1 };

/** The milliseconds in a duration such as "1.5h". */
export function milliseconds(duration) {
  const [, number, unit] = duration.match(/^([\d.]+)(\w+)$/);
  return number * UNITS[unit];
}

/** Milliseconds, in the largest unit that fits. */
export function span(length) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => length >= size) ?? ["ms", 1];
  return `${whole(Math.floor(length / size))}${unit}`;
}

export function relative(time) {
  const past = Date.now() - Date.parse(time);
  if (Math.abs(past) < 1000) return "now";
  return past > 0 ? `${span(past)} ago` : `in ${span(-past)}`;
}

export const instant = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
