// Sources and sinks: how they are doing, and how their last runs went.

import { path } from "../api.js";
import { instant, plural, span, whole } from "../format.js";
import { html } from "../html.js";
import { change, useGet } from "../live.js";
import { Icon } from "../parts/icon.js";
import { Empty, Failure, Heading, Problem, Table, Time } from "../parts/layout.js";
import { Snippet } from "../parts/snippet.js";

const TONES = { running: "good", ok: "good", failing: "bad", failed: "bad", interrupted: "warn" };

const EXAMPLE = `[sinks.totals]
type = "sql"
url = "\${DATABASE_URL}"
table = "posts"
columns = { id = "id", like = "likes", view = "views" }
every = "10s"`;

const badge = (state) => html`<span class="badge ${TONES[state] ?? ""}">${state}</span>`;

function tally({ written, missing, set_aside }) {
  const parts = [
    `${whole(written)} written`,
    missing && `${whole(missing)} missing`,
    set_aside && `${whole(set_aside)} set aside`,
  ];
  return parts.filter(Boolean).join(", ");
}

const runRow = (run) => [
  run.number,
  badge(run.status),
  html`<${Time} at=${run.started_at} />`,
  run.ended_at ? span(Date.parse(run.ended_at) - Date.parse(run.started_at)) : "–",
  run.trigger,
  run.error ?? tally(run.rows),
];

const asideRow = ({ at, content, reason }) => [
  html`<${Time} at=${at} />`,
  html`<code class="clip">${content}</code>`,
  reason,
];

function Job({ job }) {
  const { name, runs, set_aside } = job;
  const time = (label, at) => at && html`<span>${label} <${Time} at=${at} /></span>`;
  const tick = (run) =>
    html`<span class=${TONES[run.status]} title="${instant(run.started_at)}: ${run.status}"></span>`;
  const runNow = () => change("A run is on its way", "POST", path`v1/jobs/${name}/run`);
  return html`
    <section class="card stack job">
      <header class="row spread">
        <div>
          <h2 class="row">${name}${badge(job.state)}</h2>
          <p class="meta">
            <span>${job.type} ${job.role}</span>
            <span>${job.target}</span>
            ${job.schedule && html`<span class="tag">${job.schedule}</span>`}
            ${job.messages && html`<span>${plural(job.messages.written, "message")} taken</span>`}
            ${time("Last success", job.last_success_at)}${time("Next run due", job.next_run_at)}
          </p>
        </div>
        ${job.schedule && html`<button onClick=${runNow}><${Icon} name="play" />Run now</button>`}
      </header>
      <${Problem} error=${job.error && { message: job.error }} />
      ${
        runs.length > 0 &&
        html`
        <details>
          <summary>History<span class="ticks" aria-hidden="true">${runs.slice(0, 30).reverse().map(tick)}</span></summary>
          <${Table} columns=${["Run", "Status", "Started", "Took", "Started by", "Result"]} rows=${runs.map(runRow)} />
        </details>
      `
      }
      ${
        set_aside.length > 0 &&
        html`
        <details>
          <summary>Set aside: the latest ${set_aside.length}</summary>
          <${Table} columns=${["When", "What", "Why"]} rows=${set_aside.map(asideRow)} />
        </details>
      `
      }
    </section>
  `;
}

export function Jobs() {
  const { data, error } = useGet("v1/jobs", { every: 2000 });
  return html`
    <${Heading} title="Jobs" about="Sources bring items and events in. Sinks write totals, scores and lists out." />
    <${Failure} error=${error} />
    ${data?.jobs.map((job) => html`<${Job} key=${job.name} job=${job} />`)}
    ${
      data?.jobs.length === 0 &&
      html`
      <${Empty}
        title="No jobs yet"
        about="Jobs come from the file that --config names. This one keeps your own table's totals up to date:"
      >
        <${Snippet} text=${EXAMPLE} />
      <//>
    `
    }
  `;
}
