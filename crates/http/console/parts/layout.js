// The blocks that pages are built from.

import { instant, relative } from "../format.js";
import { html } from "../html.js";

export const Heading = ({ title, about, children }) => html`
  <header class="heading">
    <div>
      <h1>${title}</h1>
      <p>${about}</p>
    </div>
    <div class="row">${children}</div>
  </header>
`;

/** An error, if there is one. A lost connection is shown once, above the page, and not here. */
export const Failure = ({ error }) => error?.status && html`<${Problem} error=${error} />`;

export const Problem = ({ error }) => error && html`<p class="notice bad" role="alert">${error.message}</p>`;

export const Empty = ({ title, about, children }) => html`
  <section class="card empty">
    <h2>${title}</h2>
    <p>${about}</p>
    ${children}
  </section>
`;

/** Labelled figures, from an object. */
export const Figures = ({ of, class: more = "" }) => html`
  <dl class="figures ${more}">
    ${Object.entries(of).map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
  </dl>
`;

/** Bars on one scale, from an object of amounts. */
export function Bars({ of, format }) {
  const most = Math.max(1, ...Object.values(of));
  return html`
    <dl class="bars">
      ${Object.entries(of).map(
        ([label, amount]) => html`
          <dt>${label}</dt>
          <dd class="track"><span class=${label} style=${{ width: `${(100 * amount) / most}%` }}></span></dd>
          <dd class="number">${format(amount)}</dd>
        `,
      )}
    </dl>
  `;
}

/** `rows` holds an array of cells for each row. */
export const Table = ({ columns, rows }) => html`
  <div class="scroll" tabindex="0">
    <table>
      <thead><tr>${columns.map((column) => html`<th scope="col">${column}</th>`)}</tr></thead>
      <tbody>${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
    </table>
  </div>
`;

export const Time = ({ at }) => html`<time datetime=${at} title=${instant(at)}>${relative(at)}</time>`;

export const Field = ({ label, children }) => html`<label class="field"><span>${label}</span>${children}</label>`;

/** A form that hands `onSubmit` its fields as an object, and the button that was pressed. */
export function Form({ onSubmit, children, ...rest }) {
  function submit(event) {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(event.target, event.submitter)));
  }
  return html`<form autocomplete="off" ...${rest} onSubmit=${submit}>${children}</form>`;
}

export const Panel = ({ title, about, children }) => html`
  <section class="card">
    <header>
      <h2>${title}</h2>
      <small>${about}</small>
    </header>
    ${children}
  </section>
`;
