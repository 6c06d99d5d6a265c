// A ranked list whose rows slide to their new places.

import { useLayoutEffect, useRef } from "preact/hooks";
import { compact, plural, scoreColumn } from "../format.js";
import { html } from "../html.js";
import { relink } from "../route.js";
import { Icon } from "./icon.js";
import { Time } from "./layout.js";

const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export const ranksOf = (items) => new Map(items.map(({ id, rank }) => [id, rank]));

/** The change from rank `from` to rank `to`. With either unknown, it shows `otherwise`. */
export function Move({ from, to, otherwise }) {
  if (from === to) return null;
  if (!from || !to) return html`<span class="move ${otherwise}">${otherwise}</span>`;
  const [way, arrow] = to < from ? ["up", "▲"] : ["down", "▼"];
  const places = Math.abs(to - from);
  const label = `${way} ${plural(places, "place")}`;
  return html`<span class="move ${way}" role="img" aria-label=${label} title=${label}><i>${arrow}</i>${places}</span>`;
}

const Mark = ({ icon, label }) =>
  html`<span class="mark" role="img" aria-label=${label} title=${label}><${Icon} name=${icon} /></span>`;

function Row({ item, move, score }) {
  const count = (kind) =>
    html`<span title=${plural(item.counts[kind], kind)}><${Icon} name=${kind} />${compact(item.counts[kind])}</span>`;
  return html`
    <a href=${relink({ item: item.id })}>
      <span class="rank" data-rank=${item.rank}>${item.rank}</span>
      <span class="movement">${move}</span>
      <span class="what">
        <span class="title">
          ${item.pinned && html`<${Mark} icon="pin" label="Pinned" />`}
          ${item.featured && html`<${Mark} icon="star" label="Featured" />`}
          <bdi>${item.title || item.id}</bdi>
        </span>
        <span class="meta">
          ${item.channels.slice(0, 3).map((channel) => html`<bdi class="tag">${channel}</bdi>`)}
          ${item.author && html`<bdi>${item.author}</bdi>`}
          <${Time} at=${item.published_at} />
        </span>
      </span>
      <span class="counts">${["view", "like", "comment"].map(count)}</span>
      <span class="score number" title="Score">${score(item.score)}</span>
    </a>
  `;
}

function followArrows(event) {
  const row = event.target.closest("li");
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}

/** `move(item)` gives what stands beside an item's rank. */
export function Ranking({ label, items, move }) {
  const list = useRef();
  const tops = useRef(new WeakMap());
  // Moving a row in the document would otherwise take the keyboard's focus from it.
  const focused = document.activeElement;
  useLayoutEffect(() => {
    if (list.current.contains(focused)) focused.focus({ preventScroll: true });
    for (const row of list.current.children) {
      const shift = tops.current.get(row) - row.offsetTop;
      tops.current.set(row, row.offsetTop);
      if (shift && !stillness.matches) {
        row.animate({ translate: [`0 ${shift}px`, "0 0"] }, { duration: 450, easing: "ease-in-out" });
      }
    }
  });
  const score = scoreColumn(items.map((item) => item.score));
  const row = (item, i) => html`
    <li key=${item.id}>
      ${i > 0 && item.board !== items[i - 1].board && html`<p class="seam">Continued by ${item.board}</p>`}
      <${Row} item=${item} move=${move(item)} score=${score} />
    </li>
  `;
  return html`<ol class="ranking" aria-label=${label} ref=${list} onKeyDown=${followArrows}>${items.map(row)}</ol>`;
}
