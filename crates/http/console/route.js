// The address holds the page and what is chosen on it, as in #/boards?board=hot&item=42.

import { useLayoutEffect, useState } from "preact/hooks";
import { withQuery } from "./api.js";

function read() {
  const [page, search] = location.hash.slice(2).split("?");
  return { page, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute() {
  const [route, setRoute] = useState(read);
  useLayoutEffect(() => {
    const follow = () => setRoute(read());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export const link = (page, query) => withQuery(`#/${page}`, query);

/** A link to this page, with some of its choices changed. */
export function relink(changes) {
  const { page, query } = read();
  return link(page, { ...query, ...changes });
}

export const go = (href) => location.assign(href);
