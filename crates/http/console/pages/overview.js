// The node's totals, and plots of the time since the console was opened.

import { get, path } from "../api.js";
import { bytes, compact, percent, whole } from "../format.js";
import { html } from "../html.js";
import { rates, useHistory, useLive } from "../live.js";
import { Bars, Figures, Heading, Panel } from "../parts/layout.js";
import { Chart, PLOT_SPAN } from "../parts/plot.js";
import { useBoards } from "./boards.js";

/** Times a read that holds every write so far, which is the longest that a write can take to show. */
async function timeFreshRead(board) {
  const start = performance.now();
  await get(path`v1/boards/${board.name}/items`, { fresh: true, limit: 1 });
  return { took: performance.now() - start };
}

function Freshness() {
  const { board } = useBoards();
  const { data } = useLive(board?.name, async () => board && timeFreshRead(board));
  const history = useHistory(data, PLOT_SPAN);
  return html`
    <${Chart}
      title="Freshness"
      about="How long ${board?.name ?? "a list"} takes to arrive here with every write so far"
      history=${history}
      series=${{ "fresh read": history.map(({ sample }) => sample.took) }}
      format=${(took) => `${compact(took)} ms`}
    />
  `;
}

export function Overview({ history }) {
  const status = history.at(-1)?.sample;
  if (!status) return null;
  const { l1_hits: hits, l1_misses: misses } = status.cache;
  const events = rates(history, (sample) => sample.events);
  const figures = {
    "Events a second": compact(events.at(-1) ?? 0),
    "Events in all": compact(status.events),
    Items: compact(status.items),
    "Lists held up": status.staleness_seconds < 1 ? "No" : `${whole(status.staleness_seconds)} s`,
    "Cache hits": hits + misses ? percent(hits / (hits + misses)) : "–",
    Memory: bytes(Object.values(status.memory).reduce((sum, part) => sum + part)),
  };
  const cache = {
    hits: rates(history, (sample) => sample.cache.l1_hits),
    misses: rates(history, (sample) => sample.cache.l1_misses),
  };
  return html`
    <${Heading}
      title="Overview"
      about="hotlist ${status.version}, at log entry ${whole(status.seq)}. The plots begin when you open the console."
    />
    <${Figures} class="tiles" of=${figures} />
    <div class="panels">
      <${Chart} title="Throughput" about="Events accepted a second" history=${history} series=${{ events }} />
      <${Freshness} />
      <${Chart} title="Cache" about="Titles and data looked up a second" history=${history} series=${cache} />
      <${Panel} title="Memory" about="The state, by part"><${Bars} of=${status.memory} format=${bytes} /><//>
    </div>
  `;
}
