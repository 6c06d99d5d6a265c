// Blocking, unblocking and looking up ids.

import { useState } from "preact/hooks";
import { path } from "../api.js";
import { plural } from "../format.js";
import { html } from "../html.js";
import { change, useGet } from "../live.js";
import { Failure, Field, Form, Heading } from "../parts/layout.js";
import { curl, Snippet } from "../parts/snippet.js";
import { go, link } from "../route.js";

const SPECIAL = new Map([
  ["actors", "Events from these ids are dropped."],
  ["authors", "Items by these ids are on no list."],
]);
const about = (name) => SPECIAL.get(name) ?? "A queue that names this list drops messages for these keys.";

function Answer({ url, id }) {
  const { data, error } = useGet(`${url}/${encodeURIComponent(id)}`, { every: 2000 });
  if (!data) return html`<${Failure} error=${error} />`;
  return html`<p class="notice ${data.blocked ? "warn" : "good"}" role="status">
    ${id} is ${!data.blocked && "not "}blocked.
  </p>`;
}

function Editor({ name, size }) {
  const [sought, seek] = useState();
  const url = path`v1/blocklists/${name}`;
  function edit({ ids: text, action, ttl, purge }) {
    const ids = text
      .split("\n")
      .map((id) => id.trim())
      .filter(Boolean);
    const some = plural(ids.length, "id");
    if (action === "remove") return change(`Unblocked ${some}`, "POST", url, { remove: ids });
    if (purge && !confirm(`Withdraw the votes of ${some}? Unblocking will not bring them back.`)) return;
    change(`Blocked ${some}`, "POST", url, { add: ids, ttl: ttl.trim() || undefined, purge: Boolean(purge) });
  }
  return html`
    <p class="definition">${about(name)}</p>
    <div class="panels">
      <${Form} class="card stack" onSubmit=${edit}>
        <h2>Block or unblock</h2>
        <${Field} label="Ids, one on each line"><textarea name="ids" rows="4" required></textarea><//>
        <${Field} label="For how long"><input name="ttl" placeholder="Until unblocked. Or 12h, 7d" /><//>
        ${
          name === "actors" &&
          html`<label class="check">
            <input type="checkbox" name="purge" />Also withdraw their likes, dislikes and favorites
          </label>`
        }
        <div class="row">
          <button class="primary" name="action" value="add">Block</button>
          <button name="action" value="remove">Unblock</button>
        </div>
      <//>
      <section class="card stack">
        <h2>Look up an id</h2>
        <${Form} class="row fill" onSubmit=${({ id }) => seek(id)}>
          <input name="id" required aria-label="The id to look up" placeholder="An id" />
          <button>Look up</button>
        <//>
        ${sought && html`<${Answer} url=${url} id=${sought} />`}
        <h2>${size ? "From your app" : "This list is empty. To fill it from your app"}</h2>
        <${Snippet} text=${curl("POST", url, { add: ["spammer"], ttl: "7d" })} />
      </section>
    </div>
  `;
}

export function Blocklists({ query: { list: chosen = "actors" } }) {
  const { data, error } = useGet("v1/blocklists", { every: 5000 });
  const sizes = new Map(data?.blocklists.map(({ name, size }) => [name, size]));
  const tab = (name) => html`
    <a href=${link("blocklists", { list: name })} aria-current=${name === chosen}>
      ${name}<small>${plural(sizes.get(name) ?? 0, "id")}</small>
    </a>
  `;
  return html`
    <${Heading} title="Blocklists" about="Exact sets of ids. A change shows in the very next list.">
      <${Form} onSubmit=${({ list }) => go(link("blocklists", { list }))}>
        <input name="list" required placeholder="Start a list by name" aria-label="Start a list by name" />
      <//>
    <//>
    <${Failure} error=${error} />
    <nav class="tabs" aria-label="Blocklists">${[...new Set([...SPECIAL.keys(), ...sizes.keys(), chosen])].map(tab)}</nav>
    ${data && html`<${Editor} key=${chosen} name=${chosen} size=${sizes.get(chosen)} />`}
  `;
}
