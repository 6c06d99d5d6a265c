// A formula's text box. The text is transparent, over a coloured copy that marks the error.

import { html } from "../html.js";

const TOKEN = /#.*|"[^"\n]*"|\.?\d[\p{L}\d.]*|[\p{L}_][\p{L}\p{N}_]*|\s|./gu;
const KEYWORDS = ["let", "and", "or", "not"];

export const tokens = (text) => text.match(TOKEN) ?? [];

function colour(token, next) {
  if (token.startsWith("#")) return "comment";
  if (/^("|\.?\d)/.test(token)) return "literal";
  if (KEYWORDS.includes(token)) return "keyword";
  return next === "(" && /^\p{L}/u.test(token) ? "function" : "";
}

/** `spot` is the `{line, column}` of an error. Columns count characters, not UTF-16 units. */
function paint(text, spot) {
  return text.split("\n").map((line, index) => {
    let end = 1;
    // The added space shows an error that lies past the end, and gives an empty line its height.
    return tokens(`${line} \n`).map((token, i, all) => {
      const start = end;
      end += [...token].length;
      const faulty = spot?.line === index + 1 && start <= spot.column && spot.column < end;
      return faulty ? html`<mark>${token}</mark>` : html`<span class=${colour(token, all[i + 1])}>${token}</span>`;
    });
  });
}

export const Editor = ({ name, label, text, placeholder, fault, onInput, children }) => html`
  <div class="field">
    <label for=${name}>${label}</label>
    <div class="editor">
      <pre aria-hidden="true">${paint(text, fault)}</pre>
      <textarea
        id=${name}
        rows="1"
        value=${text}
        placeholder=${placeholder}
        spellcheck=${false}
        autocapitalize="off"
        aria-invalid=${Boolean(fault)}
        onInput=${(event) => onInput(event.target.value)}
      ></textarea>
    </div>
    ${fault && html`<p class="notice bad" role="alert">${fault.message}${children}</p>`}
  </div>
`;
