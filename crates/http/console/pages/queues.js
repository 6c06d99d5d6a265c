// Queues: their depth by priority, their pace, and their dead messages.

import { useState } from "preact/hooks";
import { path, withQuery } from "../api.js";
import { compact, json, milliseconds, plural, span, whole } from "../format.js";
import { html } from "../html.js";
import { change, rates, useGet, useHistory } from "../live.js";
import { Icon } from "../parts/icon.js";
import { Bars, Empty, Failure, Figures, Heading, Panel, Table, Time } from "../parts/layout.js";
import { Chart, PLOT_SPAN } from "../parts/plot.js";
import { curl, Snippet } from "../parts/snippet.js";
import { link } from "../route.js";

const DEAD_PAGE = 10;
const COLUMNS = ["Key", "Body", "Priority", "Cause", "Sent", "Action"];
const CAUSES = { nacked: "Refused by its worker", lease_expired: "Its lease ran out" };

const send = (name) =>
  curl("POST", path`v1/queues/${name}/messages`, { keys: ["ann", "bo"], body: { text: "Hello" }, priority: "high" });

function Dead({ name, count }) {
  const [cursor, setCursor] = useState();
  const { data, error } = useGet(withQuery(path`v1/queues/${name}/dead`, { cursor, limit: DEAD_PAGE }), {
    every: 3000,
  });
  const redrive = (ids) => change("Queued again", "POST", path`v1/queues/${name}/redrive`, { ids });
  const redriveAll = () => confirm(`Queue ${plural(count, "dead message")} again?`) && redrive();
  const row = ({ id, key, body, priority, attempt, cause, sent_at }) => [
    html`<bdi>${key ?? "–"}</bdi>`,
    html`<code class="clip">${json(body).slice(0, 200)}</code>`,
    priority,
    `${CAUSES[cause]} on attempt ${attempt}`,
    html`<${Time} at=${sent_at} />`,
    html`<button class="link" key=${id} onClick=${() => redrive([id])}>Redrive</button>`,
  ];
  return html`
    <section class="card stack">
      <header class="row spread">
        <h2>Dead messages <small>oldest first</small></h2>
        <div class="row">
          ${cursor && html`<button onClick=${() => setCursor()}>First page</button>`}
          ${data?.next_cursor && html`<button onClick=${() => setCursor(data.next_cursor)}>Next page</button>`}
          <button onClick=${redriveAll}>Redrive all</button>
        </div>
      </header>
      <${Failure} error=${error} />
      ${data && html`<${Table} columns=${COLUMNS} rows=${data.messages.map(row)} />`}
    </section>
  `;
}

function Queue({ queue }) {
  const { name, blocklist, max_attempts, backoff, rate, paused } = queue;
  const history = useHistory(queue, PLOT_SPAN);
  const settings = { blocklist, max_attempts, backoff, rate, paused: !paused };
  const figures = {
    Waiting: whole(queue.waiting),
    Leased: whole(queue.leased),
    Dead: whole(queue.dead),
    "Oldest waiting": queue.oldest_age ? span(milliseconds(queue.oldest_age)) : "–",
    Acknowledged: compact(queue.totals.acked),
    Blocked: compact(queue.totals.blocked),
  };
  const series = {
    sent: rates(history, ({ totals }) => totals.accepted),
    acknowledged: rates(history, ({ totals }) => totals.acked),
  };
  return html`
    <div class="row spread">
      <p class="meta">
        <span class="badge ${paused ? "warn" : "good"}">${paused ? "Paused" : "Delivering"}</span>
        <span>${plural(max_attempts, "attempt")}, backing off from ${backoff}</span>
        ${rate && html`<span>At most ${rate} a second</span>`}
        ${blocklist && html`<a href=${link("blocklists", { list: blocklist })}>Blocklist ${blocklist}</a>`}
      </p>
      <button onClick=${() => change(paused ? "Resumed" : "Paused", "PUT", path`v1/queues/${name}`, settings)}>
        <${Icon} name=${paused ? "play" : "pause"} />${paused ? "Resume" : "Pause"}
      </button>
    </div>
    <${Figures} class="tiles" of=${figures} />
    ${
      queue.totals.accepted === 0 &&
      html`<${Empty} title="No messages yet" about="This sends one to each of two keys:">
        <${Snippet} text=${send(name)} />
      <//>`
    }
    <div class="panels">
      <${Panel} title="Depth" about="Waiting messages, by priority"><${Bars} of=${queue.depth} format=${whole} /><//>
      <${Chart} title="Pace" about="Messages a second" history=${history} series=${series} />
    </div>
    ${queue.dead > 0 && html`<${Dead} name=${name} count=${queue.dead} />`}
  `;
}

export function Queues({ query }) {
  const { data, error } = useGet("v1/queues");
  const queue = data?.queues.find(({ name }) => name === query.queue) ?? data?.queues[0];
  const tab = ({ name, waiting, dead }) => html`
    <a href=${link("queues", { queue: name })} aria-current=${name === queue.name}>
      ${name}<small>${compact(waiting)} waiting${dead > 0 && `, ${compact(dead)} dead`}</small>
    </a>
  `;
  return html`
    <${Heading} title="Queues" about="The highest priority goes first, and each key has one message out at a time." />
    <${Failure} error=${error} />
    ${queue && html`<nav class="tabs" aria-label="Queues">${data.queues.map(tab)}</nav>`}
    ${queue && html`<${Queue} key=${queue.name} queue=${queue} />`}
    ${
      data?.queues.length === 0 &&
      html`
      <${Empty} title="No queues yet" about="Declare one, and send it a message for each of two keys:">
        <${Snippet} text=${`${curl("PUT", "v1/queues/push", {})}\n\n${send("push")}`} />
      <//>
    `
    }
  `;
}
