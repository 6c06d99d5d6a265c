// The frame around every page: navigation, the server's health, the theme and the key.

import { render } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { forgetKey, hasKey } from "./api.js";
import { html } from "./html.js";
import { useGet, useHistory } from "./live.js";
import { Blocklists } from "./pages/blocklists.js";
import { Boards } from "./pages/boards.js";
import { Connect } from "./pages/connect.js";
import { Jobs } from "./pages/jobs.js";
import { KeyPrompt } from "./pages/key.js";
import { Lab } from "./pages/lab.js";
import { Overview } from "./pages/overview.js";
import { Queues } from "./pages/queues.js";
import { Icon, IconButton } from "./parts/icon.js";
import { Problem } from "./parts/layout.js";
import { PLOT_SPAN } from "./parts/plot.js";
import { link, useRoute } from "./route.js";

const PAGES = [
  { id: "boards", title: "Boards", Page: Boards },
  { id: "lab", title: "Lab", Page: Lab },
  { id: "queues", title: "Queues", Page: Queues },
  { id: "jobs", title: "Jobs", Page: Jobs },
  { id: "blocklists", title: "Blocklists", Page: Blocklists },
  { id: "overview", title: "Overview", Page: Overview },
  { id: "connect", title: "Connect", Page: Connect },
];

const THEME = "hotlist.theme";
const theme = document.documentElement.style;

/** Switches between the system's theme and the other one. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  theme.colorScheme = theme.colorScheme === other ? "" : other;
  localStorage.setItem(THEME, theme.colorScheme);
}

function signOut() {
  forgetKey();
  location.reload();
}

function Health({ data, error }) {
  const [tone, text] = error ? ["bad", "Offline"] : data.problem ? ["warn", "Degraded"] : ["good", "Healthy"];
  return html`<a class="health" href=${link("overview")}><span class="dot ${tone}"></span>${text}</a>`;
}

function Guarded({ children }) {
  const [error] = useErrorBoundary(reportError);
  return error ? html`<${Problem} error=${error} />` : children;
}

function App() {
  const route = useRoute();
  const status = useGet("v1/status");
  const history = useHistory(status.data, PLOT_SPAN);
  const current = PAGES.find(({ id }) => id === route.page) ?? PAGES[0];
  const main = useRef();
  useEffect(() => {
    document.title = `${current.title} · hotlist`;
    scrollTo(0, 0);
  }, [current]);

  if (status.pending) return null;
  if (status.error?.status === 401) return html`<${KeyPrompt} />`;
  const problem = status.error ?? (status.data.problem && { message: status.data.problem });
  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to the page</button>
    <header class="side">
      <a class="brand" href=${link("boards")}><img src="console/icon.svg" alt="" />hotlist</a>
      <nav aria-label="Pages">
        ${PAGES.map(
          ({ id, title }) => html`
            <a href=${link(id)} aria-current=${id === current.id && "page"}><${Icon} name=${id} />${title}</a>
          `,
        )}
      </nav>
      <div class="foot">
        <${Health} ...${status} />
        ${hasKey() && html`<${IconButton} icon="key" label="Forget the key" onClick=${signOut} />`}
        <${IconButton} icon="theme" label="Switch the theme" onClick=${switchTheme} />
      </div>
    </header>
    <main ref=${main} tabindex="-1">
      <${Problem} error=${problem} />
      <${Guarded} key=${current.id}><${current.Page} query=${route.query} history=${history} /><//>
    </main>
  `;
}

theme.colorScheme = localStorage.getItem(THEME) ?? "";
render(html`<${App} />`, document.getElementById("app"));
