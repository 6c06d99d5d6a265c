// Calls to the server. Paths are relative, so the console also works under a proxy's prefix.

const KEY = "hotlist.key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** A template tag that escapes each value as one segment of a path. */
export const path = (strings, ...values) => String.raw(strings, ...values.map(encodeURIComponent));

/** Adds the fields of `query` that have a value. */
export function withQuery(base, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return search ? `${base}?${search}` : base;
}

/** Keeps a 64-bit id in someone's `data` from being rounded. */
const exactly = (_key, value, context) =>
  !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;

/** The JSON of the reply. An error carries the server's message, and its `status`. */
export async function call(method, url, body) {
  const headers = {};
  if (hasKey()) headers.authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  if (body) headers["content-type"] = "application/json";
  const reply = await fetch(url, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const json = await reply
    .text()
    .then((text) => JSON.parse(text, exactly))
    .catch(() => null);
  if (reply.ok) return json;
  const message = json?.error?.message ?? `The server answered with status ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

export const get = (url, query) => call("GET", withQuery(url, query));
