// Stands in for the whole console until the server takes a key.

import { hasKey, setKey } from "../api.js";
import { html } from "../html.js";
import { reload } from "../live.js";
import { Field, Form, Problem } from "../parts/layout.js";

function submit({ key }) {
  setKey(key.trim());
  reload();
}

export const KeyPrompt = () => html`
  <${Form} class="card gate" onSubmit=${submit}>
    <h1 class="brand"><img src="console/icon.svg" alt="" />hotlist</h1>
    <p>This server needs a key: the <code>secret</code> of a <code>[keys.NAME]</code> table in its configuration.</p>
    <${Field} label="Key">
      <input name="key" type="password" required autofocus pattern=" *[!-~]+ *" title="ASCII with no spaces" />
      <small>It is kept until this tab closes.</small>
    <//>
    <${Problem} error=${hasKey() && { message: "This key is not known." }} />
    <button class="primary">Open the console</button>
  <//>
`;
