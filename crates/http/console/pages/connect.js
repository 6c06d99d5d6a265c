// How an application starts using this server.

import { html } from "../html.js";
import { Heading } from "../parts/layout.js";
import { curl, Snippet } from "../parts/snippet.js";

export const SEND_ITEMS = () =>
  curl("POST", "v1/items", { id: "hello", title: "My first post", channels: ["general"], author: "me" });
export const SEND_EVENTS = () => curl("POST", "v1/events", { item: "hello", kind: "like", actor: "you" });

const STEPS = [
  {
    title: "Send each item when it is published",
    about: "Only the id is required. Send it again to change any field.",
    command: SEND_ITEMS,
  },
  {
    title: "Send what people do",
    about:
      "Views, likes, dislikes, comments and favorites, one at a time or as an array. " +
      "A like counts once for each actor, and a delta of -1 takes it back.",
    command: SEND_EVENTS,
  },
  {
    title: "Read a list",
    about: "Leave out the channel for the whole site. For the next page, pass next_cursor back as cursor.",
    command: () => curl("GET", "v1/boards/hot/items?channel=general&limit=10"),
  },
  {
    title: "Make a board of your own",
    about: "It has its history at once. The lab lets you try a formula first.",
    command: () => curl("PUT", "v1/boards/weekly", { formula: "like[7d] + 2*comment[7d]" }),
  },
];

export const Connect = () => html`
  <${Heading} title="Connect your app" about="Three calls are enough. These work on this server as they stand.">
    <a class="button" href="openapi.json">OpenAPI description</a>
  <//>
  <ol class="steps">
    ${STEPS.map(
      ({ title, about, command }) => html`
        <li class="card">
          <div>
            <h2>${title}</h2>
            <p>${about}</p>
          </div>
          <${Snippet} text=${command()} />
        </li>
      `,
    )}
  </ol>
`;
