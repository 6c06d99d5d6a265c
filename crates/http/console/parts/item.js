// The drawer for one item: why it ranks where it does, its activity, and the moderator's switches.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { path, withQuery } from "../api.js";
import { compact, instant, json, milliseconds, score, whole } from "../format.js";
import { html } from "../html.js";
import { change, useGet } from "../live.js";
import { go, relink } from "../route.js";
import { Icon, IconButton } from "./icon.js";
import { Failure, Figures, Time } from "./layout.js";
import { Plot } from "./plot.js";

const WINDOWS = ["1h", "24h", "7d", "31d"];
const KINDS = ["view", "like", "comment", "favorite", "dislike"];

/** The entries of an object with a value for each kind, the usual kinds first. */
const byKind = (values) => [...new Set([...KINDS, ...Object.keys(values)])].map((kind) => [kind, values[kind]]);

/** The new `pinned` after pinning or unpinning in `channel`, or with none, everywhere. */
function repin(pinned, on, channel) {
  if (!channel || pinned === true) return on;
  const channels = [...(pinned || []).filter((other) => other !== channel), ...(on ? [channel] : [])];
  return channels.length > 0 && channels;
}

function Switches({ item, channel }) {
  const pinned = item.pinned === true || (item.pinned && item.pinned.includes(channel));
  const where = channel && item.pinned !== true ? ` in ${channel}` : "";
  const flip = (icon, on, labels, patch) => html`
    <button
      class=${on ? "on" : ""}
      onClick=${() => change(on ? labels.undone : labels.done, "PATCH", path`v1/items/${item.id}`, patch)}
    >
      <${Icon} name=${icon} />${on ? labels.undo : labels.do}
    </button>
  `;
  return html`
    <div class="row">
      ${flip(
        "star",
        item.featured,
        { do: "Feature", done: "Featured", undo: "Unfeature", undone: "No longer featured" },
        { featured: !item.featured },
      )}
      ${flip(
        "pin",
        pinned,
        { do: `Pin${where}`, done: "Pinned on boards that show pins", undo: `Unpin${where}`, undone: "Unpinned" },
        { pinned: repin(item.pinned, !pinned, channel) },
      )}
      ${flip(
        "hide",
        item.hidden,
        { do: "Hide", done: "Hidden from every list", undo: "Show again", undone: "Listed again" },
        { hidden: !item.hidden },
      )}
    </div>
  `;
}

function Explanation({ id, board, channel }) {
  const { data, error } = useGet(withQuery(path`v1/boards/${board}/items/${id}`, { channel }), { every: 2000 });
  if (!data) return html`<${Failure} error=${error} />`;
  const list = channel ? `${board}, in ${channel}` : board;
  const term = ({ term, value }) => html`
    <div class=${term.includes(" ") ? "whole" : ""}>
      <dt><code>${term}</code></dt>
      <dd class="number">${score(value)}</dd>
    </div>
  `;
  return html`
    <section>
      <h3>${data.listed ? `Why it is number ${whole(data.rank)} on ${list}` : `Why it is not on ${list}`}</h3>
      ${data.reason && html`<p class="notice warn">${data.reason}</p>`}
      <dl class="terms">
        ${data.terms.map(term)}
        <div class="whole sum">
          <dt>Score${data.board !== board && ` on ${data.board}, which continues this board`}</dt>
          <dd class="number">${score(data.score)}</dd>
        </div>
      </dl>
    </section>
  `;
}

function Activity({ id }) {
  const [reach, setReach] = useState("24h");
  const { data, error } = useGet(withQuery(path`v1/items/${id}/activity`, { window: reach }), {
    every: 2000,
    keep: true,
  });
  const busy = (data ? byKind(data.counts) : []).filter(([, counts]) => counts.some(Boolean));
  const series = Object.fromEntries(busy.map(([kind, counts]) => [kind, counts.map(Number)]));
  const times = busy[0]?.[1].map((_, i) => Date.parse(data.from) + i * milliseconds(data.period));
  const choice = (one) => html`<button aria-pressed=${one === reach} onClick=${() => setReach(one)}>${one}</button>`;
  return html`
    <section>
      <div class="row spread">
        <h3>Activity${data && html` <small>events per ${data.period}</small>`}</h3>
        <div class="segments" role="group" aria-label="How far back">${WINDOWS.map(choice)}</div>
      </div>
      <${Failure} error=${error} />
      ${
        times
          ? html`<${Plot} label="Events over time" times=${times} series=${series} />`
          : data && html`<p class="blank">No events in this time.</p>`
      }
    </section>
  `;
}

function Details({ item, board, channel }) {
  const counts = byKind(item.counts).map(([kind, count]) => [kind, compact(count)]);
  const { attrs, data } = item;
  return html`
    <p class="meta">
      ${item.channels.map((name) => html`<bdi class="tag">${name}</bdi>`)}
      ${item.author && html`<bdi>by ${item.author}</bdi>`}
      <span>${instant(item.published_at)} (<${Time} at=${item.published_at} />)</span>
      <bdi>id ${item.id}</bdi>
    </p>
    <${Switches} item=${item} channel=${channel} />
    <${Figures} of=${Object.fromEntries(counts)} />
    <${Explanation} id=${item.id} board=${board} channel=${channel} />
    <${Activity} id=${item.id} />
    ${
      (data !== null || Object.keys(attrs).length > 0) &&
      html`<details><summary>Attributes and data</summary><pre>${json({ attrs, data }, 2)}</pre></details>`
    }
  `;
}

export function ItemDrawer({ id, board, channel }) {
  const dialog = useRef();
  const { data, error } = useGet(path`v1/items/${id}`, { every: 2000 });
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  return html`
    <dialog
      class="drawer"
      aria-labelledby="item-title"
      ref=${dialog}
      onClose=${() => go(relink({ item: null }))}
      onClick=${(event) => event.target === dialog.current && close()}
    >
      <article>
        <header>
          <h2 id="item-title" dir="auto">${data?.title || id}</h2>
          <${IconButton} icon="close" label="Close" onClick=${close} />
        </header>
        <${Failure} error=${error} />
        ${data && html`<${Details} item=${data} board=${board} channel=${channel} />`}
      </article>
    </dialog>
  `;
}
