// The formula lab: a changed board's list beside the saved one's.

import { useState } from "preact/hooks";
import { call, get, path, withQuery } from "../api.js";
import { html } from "../html.js";
import { change, useGet, useLive } from "../live.js";
import { Channels } from "../parts/channels.js";
import { draftOf, faultOf, specOf } from "../parts/draft.js";
import { ItemDrawer } from "../parts/item.js";
import { Failure, Field, Form, Heading } from "../parts/layout.js";
import { Move, Ranking, ranksOf } from "../parts/ranking.js";
import { Tuner } from "../parts/tuner.js";
import { go, link, relink } from "../route.js";
import { NoBoards, NoItems, useBoards } from "./boards.js";

const SHOWN = 15;
/** Lists are read this deep, to tell where a row came from or went. */
const COMPARED = 200;

/** Drafts by the name of their board, so that a look at another page does not lose one. */
const drafts = new Map();

/** Both lists as of one moment, so that they differ by the formula alone. */
function compare(board, spec, channel) {
  const query = { channel, limit: COMPARED, fresh: true };
  return Promise.all([get(path`v1/boards/${board}/items`, query), call("POST", withQuery("v1/preview", query), spec)]);
}

function Comparison({ board, lists, stale }) {
  const [saved, draft] = lists.map(({ items }) => items.slice(0, SHOWN));
  const [before, after] = lists.map(({ items }) => ranksOf(items));
  const move =
    (otherwise) =>
    ({ id }) =>
      html`<${Move} from=${before.get(id)} to=${after.get(id)} otherwise=${otherwise} />`;
  const rose = draft.filter(({ id, rank }) => !(before.get(id) <= rank)).length;
  const fell = saved.filter(({ id, rank }) => !(after.get(id) <= rank)).length;
  const side = (id, title, note, items, otherwise) => html`
    <section class="card flush" id=${id}>
      <header class="row spread"><h2>${title}</h2><small>${note}</small></header>
      <${Ranking} label=${title} items=${items} move=${move(otherwise)} />
      ${items.length === 0 && html`<p class="blank">No item is on this list.</p>`}
    </section>
  `;
  return html`
    <div class="comparison ${stale ? "stale" : ""}">
      ${side("draft", "With your changes", rose + fell ? `${rose} would rise` : "The same order", draft, "new")}
      ${side("saved", `${board}, as saved`, fell > 0 && `${fell} would fall`, saved, "out")}
    </div>
  `;
}

function Bench({ board, boards, presets, channel, noItems }) {
  const [draft, setDraft] = useState(() => drafts.get(board.name) ?? draftOf(board, presets));
  const spec = specOf(draft);
  const load = () => compare(board.name, spec, channel);
  const { data: lists, error } = useLive(JSON.stringify([spec, channel]), load, {
    every: 15000,
    delay: 120,
    keep: true,
  });
  const fault = faultOf(error);

  function edit(changed) {
    drafts.set(board.name, changed);
    setDraft(changed);
  }
  function reset() {
    drafts.delete(board.name);
    setDraft(draftOf(board, presets));
  }
  async function save({ name }) {
    const taken = boards.some((other) => other.name === name);
    if (taken && !confirm(`Replace the board ${name}? Its readers get the new list at once.`)) return;
    if (!(await change(`Saved as ${name}`, "PUT", path`v1/boards/${name}`, spec))) return;
    drafts.delete(board.name);
    go(link("boards", { board: name, channel }));
  }

  return html`
    <div class="lab">
      <section class="card controls">
        <${Tuner} ...${{ draft, presets, boards, fault }} onChange=${edit} />
        ${!fault && html`<${Failure} error=${error} />`}
        <${Form} class="row fill save" onSubmit=${save}>
          <input name="name" required placeholder="A name for the board" aria-label="A name for the board" />
          <button class="primary" disabled=${Boolean(error)}>Save</button>
          <button type="button" onClick=${reset}>Reset</button>
        <//>
      </section>
      ${
        noItems
          ? html`<${NoItems} anywhere />`
          : lists && html`<${Comparison} board=${board.name} lists=${lists} stale=${error} />`
      }
      ${!noItems && !lists && error && html`<p class="card blank">The lists will show once the formula is in order.</p>`}
    </div>
  `;
}

export function Lab({ query: { board: chosen, channel, item }, history }) {
  const { boards, board, error } = useBoards(chosen);
  const presets = useGet("v1/presets", { every: 0 }).data?.presets;
  const noItems = history.at(-1)?.sample.items === 0;
  return html`
    <${Heading}
      title="Formula lab"
      about="Change a formula or its weights, and see what would rise and fall. Nothing changes until you save."
    >
      <${Field} label="Board">
        <select value=${board?.name} onChange=${(event) => go(relink({ board: event.target.value }))}>
          ${boards?.map(({ name }) => html`<option value=${name}>${name}</option>`)}
        </select>
      <//>
    <//>
    <${Failure} error=${error} />
    ${boards?.length === 0 && html`<${NoBoards} />`}
    <${Channels} current=${channel} />
    ${board && presets && html`<${Bench} key=${board.name} ...${{ board, boards, presets, channel, noItems }} />`}
    ${board && item && html`<${ItemDrawer} key=${item} id=${item} board=${board.name} channel=${channel} />`}
  `;
}
