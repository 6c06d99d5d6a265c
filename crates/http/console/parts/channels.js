// Chooses a channel: a row of chips, or a search box on a site with many.

import { useState } from "preact/hooks";
import { withQuery } from "../api.js";
import { html } from "../html.js";
import { useGet } from "../live.js";
import { go, relink } from "../route.js";
import { Form } from "./layout.js";

const CHIPS = 10;

const choose = (channel) => relink({ channel, offset: null });

function Search() {
  const [prefix, setPrefix] = useState("");
  const { data } = useGet(withQuery("v1/channels", { prefix, limit: 20 }), { every: 0, delay: 150, keep: true });
  return html`
    <${Form} onSubmit=${({ channel }) => go(choose(channel))}>
      <input
        name="channel"
        list="channels"
        placeholder="Another channel"
        aria-label="Another channel"
        onInput=${(event) => setPrefix(event.target.value)}
      />
      <datalist id="channels">${data?.channels.map((channel) => html`<option value=${channel} />`)}</datalist>
    <//>
  `;
}

export function Channels({ current = "" }) {
  const known = useGet(`v1/channels?limit=${CHIPS + 1}`, { every: 5000 }).data?.channels ?? [];
  const chips = [...new Set(["", ...known.slice(0, CHIPS), current])];
  if (chips.length === 1) return null;
  const chip = (channel) =>
    html`<a href=${choose(channel)} aria-current=${channel === current}>${channel || "All channels"}</a>`;
  return html`<nav class="chips" aria-label="Channels">
    ${chips.map(chip)}${known.length > CHIPS && html`<${Search} />`}
  </nav>`;
}
