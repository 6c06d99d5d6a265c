// Live lists, by board and channel.

import { useState } from "preact/hooks";
import { path, withQuery } from "../api.js";
import { plural, whole } from "../format.js";
import { html } from "../html.js";
import { change, useGet, useHistory } from "../live.js";
import { Channels } from "../parts/channels.js";
import { Icon } from "../parts/icon.js";
import { ItemDrawer } from "../parts/item.js";
import { Empty, Failure, Form, Heading } from "../parts/layout.js";
import { Move, Ranking, ranksOf } from "../parts/ranking.js";
import { curl, Snippet } from "../parts/snippet.js";
import { go, link, relink } from "../route.js";
import { SEND_EVENTS, SEND_ITEMS } from "./connect.js";

const PAGE = 30;
/** Arrows compare a list with how it stood this long ago. */
const MOVEMENT_SPAN = 60000;
const FIRST = ["hot", "trending", "news", "new", "top"];

/** The boards, the usual ones first, and the one that is `chosen` or else the first. */
export function useBoards(chosen) {
  const { data, error } = useGet("v1/boards", { every: 5000 });
  const place = ({ name }) => [...FIRST, name].indexOf(name);
  const boards = data?.boards.toSorted((a, b) => place(a) - place(b));
  return { boards, error, board: boards?.find(({ name }) => name === chosen) ?? boards?.[0] };
}

export const NoBoards = () => html`
  <${Empty} title="No boards" about="A board is a formula with a name. This saves one:">
    <${Snippet} text=${curl("PUT", "v1/boards/hot", { preset: "community" })} />
  <//>
`;

export function NoItems({ anywhere }) {
  if (!anywhere)
    return html`<${Empty} title="Nothing on this list" about="No item passes this board's tests here just now." />`;
  return html`
    <${Empty} title="No items yet" about="Send an item and a like. They will show here within a second.">
      <${Snippet} text=${`${SEND_ITEMS()}\n\n${SEND_EVENTS()}`} />
    <//>
  `;
}

function List({ board, channel, offset, live, noItems }) {
  const url = withQuery(path`v1/boards/${board}/items`, { channel, offset, limit: PAGE });
  const { data: page, error } = useGet(url, { every: live ? 1000 : 0 });
  const history = useHistory(page, MOVEMENT_SPAN);
  if (!page) return html`<${Failure} error=${error} />`;
  if (page.total === 0) return html`<${NoItems} anywhere=${noItems} />`;
  const before = ranksOf(history[0].sample.items);
  const move = (item) => html`<${Move} from=${before.get(item.id)} to=${item.rank} otherwise="new" />`;
  const turn = (label, to) => html`<a class="button" href=${relink({ offset: to })}>${label}</a>`;
  const end = offset + page.items.length;
  return html`
    <${Failure} error=${error} />
    <section class="card flush">
      <${Ranking} label=${board} items=${page.items} move=${move} />
      <footer class="row spread">
        <small>${end > offset && `${whole(offset + 1)} to ${whole(end)} of `}${plural(page.total, "item")}</small>
        <div class="row">
          ${offset > 0 && turn("Previous", Math.max(0, offset - PAGE))}
          ${end < page.total && turn("Next", end)}
        </div>
      </footer>
    </section>
  `;
}

function Definition({ board, channel }) {
  const { name, origin, preset, formula } = board;
  const presets = useGet("v1/presets", { every: 0 }).data?.presets;
  const remove = () =>
    confirm(`Delete the board ${name}? Its items stay.`) && change("Deleted", "DELETE", path`v1/boards/${name}`);
  return html`
    <p class="definition">
      ${
        preset
          ? html`<span>${presets?.find((known) => known.name === preset).about}.</span>`
          : html`<code>${formula}</code>`
      }
      <a href=${link("lab", { board: name, channel })}>Tune it in the lab</a>
      ${origin === "api" && html`<button class="link" onClick=${remove}>Delete</button>`}
    </p>
  `;
}

export function Boards({ query, history }) {
  const [live, setLive] = useState(true);
  const { boards, board, error } = useBoards(query.board);
  const { channel, item } = query;
  const list = board && { board: board.name, channel, offset: Number(query.offset) || 0 };
  const tab = ({ name }) =>
    html`<a href=${link("boards", { board: name, channel })} aria-current=${name === board.name}>${name}</a>`;
  return html`
    <${Heading} title="Boards" about="Arrows show the last minute's movement. Open an item to see why it ranks there.">
      <${Form} role="search" onSubmit=${({ id }) => go(relink({ item: id }))}>
        <input name="id" required placeholder="Open an item by id" aria-label="Open an item by id" />
      <//>
      <button title=${live ? "Pause the list" : "Follow the list"} onClick=${() => setLive(!live)}>
        ${live ? html`<span class="dot good"></span>Live` : html`<${Icon} name="pause" />Paused`}
      </button>
    <//>
    <${Failure} error=${error} />
    ${boards?.length === 0 && html`<${NoBoards} />`}
    ${
      board &&
      html`
      <nav class="tabs" aria-label="Boards">${boards.map(tab)}</nav>
      <${Definition} board=${board} channel=${channel} />
      <${Channels} current=${channel} />
      <${List} key=${JSON.stringify(list)} ...${list} live=${live} noItems=${history.at(-1)?.sample.items === 0} />
      ${item && html`<${ItemDrawer} key=${item} id=${item} board=${board.name} channel=${channel} />`}
    `
    }
  `;
}
