// Commands to copy into a terminal.

import { hasKey } from "../api.js";
import { html } from "../html.js";
import { IconButton } from "./icon.js";
import { toast } from "./toast.js";

const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** The `curl` for a call to this server. The key is left to the environment. */
export function curl(method, url, body) {
  const verb = method === "GET" || (method === "POST" && body) ? "" : `-X ${method} `;
  return [
    `curl ${verb}${quote(new URL(url, location.href).href)}`,
    hasKey() && `-H "Authorization: Bearer $HOTLIST_KEY"`,
    body && "-H 'Content-Type: application/json'",
    body && `-d ${quote(JSON.stringify(body))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

export function Snippet({ text }) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied"));
  // Browsers offer the clipboard only over HTTPS and on localhost.
  return html`
    <div class="snippet">
      <pre>${text}</pre>
      ${navigator.clipboard && html`<${IconButton} icon="copy" label="Copy" onClick=${copy} />`}
    </div>
  `;
}
