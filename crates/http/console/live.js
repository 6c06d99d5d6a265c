// Keeps what is on screen in step with the server.

import { useEffect, useRef, useState } from "preact/hooks";
import { call, get } from "./api.js";
import { toast } from "./parts/toast.js";

const changes = new EventTarget();

/** Loads everything on screen again, at once. */
export const reload = () => changes.dispatchEvent(new Event("change"));

/**
 * `{data, error}` from `load`, which is called again `every` so many milliseconds (0 for never),
 * when `key` changes and after each change. The last data outlives an error, and with `keep` a
 * change of `key` too. A tab in the background asks for nothing.
 */
export function useLive(key, load, { every = 1000, delay = 0, keep = false } = {}) {
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = load;

  useEffect(() => {
    let timer;
    let round = 0;
    async function tick() {
      const mine = ++round;
      clearTimeout(timer);
      if (document.hidden && mine > 1) return;
      const result = await latest.current().then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (mine !== round) return;
      setState((last) => ({ key, data: keep || last.key === key ? last.data : undefined, ...result }));
      if (every) timer = setTimeout(tick, every);
    }
    const listening = new AbortController();
    changes.addEventListener("change", tick, { signal: listening.signal });
    document.addEventListener("visibilitychange", tick, { signal: listening.signal });
    timer = setTimeout(tick, delay);
    return () => {
      round++;
      clearTimeout(timer);
      listening.abort();
    };
  }, [key, every]);

  return state.key === key ? state : { data: keep ? state.data : undefined, pending: true };
}

export const useGet = (url, options) => useLive(url, () => get(url), options);

/** Makes a change, says `done` or why it failed, and gives whether it worked. */
export async function change(done, method, url, body) {
  try {
    await call(method, url, body);
    toast(done);
    return true;
  } catch (error) {
    toast(error.message, "bad");
    return false;
  } finally {
    reload();
  }
}

/** The values that `sample` has had in the last `span` milliseconds, each with its time `at`. */
export function useHistory(sample, span) {
  const history = useRef([]);
  if (sample && history.current.at(-1)?.sample !== sample) {
    const at = Date.now();
    const kept = history.current.filter((_, i, all) => (all[i + 1]?.at ?? at) > at - span);
    history.current = [...kept, { at, sample }];
  }
  return history.current;
}

/** How fast the running total that `read` picks grew up to each sample, by the second. */
export function rates(history, read) {
  return history.map(({ at, sample }, i) => {
    const before = history[Math.max(0, i - 3)];
    const grown = read(sample) - read(before.sample);
    return at > before.at && grown >= 0 ? (grown * 1000) / (at - before.at) : null;
  });
}
