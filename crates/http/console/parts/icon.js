// Line icons, each one path on a grid of 20.

import { html } from "../html.js";

const RING = "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14z";

const PATHS = {
  boards: "M3.5 5h13M3.5 10h9M3.5 15h5",
  lab: "M7 3h6M8 3v5l-4.3 7.5A1 1 0 0 0 4.6 17h10.8a1 1 0 0 0 .9-1.5L12 8V3M6 12h8",
  queues: "M10 3 3 6.5l7 3.5 7-3.5zM3 10l7 3.5 7-3.5M3 13.5 10 17l7-3.5",
  jobs: `${RING}M10 6.5V10l2.5 1.5`,
  blocklists: `${RING}M5 5l10 10`,
  overview: "M2.5 10.5h3L8 4l4 12 2.5-5.5h3",
  connect: "M7 6l-4 4 4 4M13 6l4 4-4 4",
  theme: `${RING}M10 3v14M10 7h4M10 10h5M10 13h4`,
  key: "M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5",
  close: "M5 5l10 10M15 5 5 15",
  copy: "M7 7h10v10H7zM13 7V3H3v10h4",
  pause: "M7 4.5v11M13 4.5v11",
  play: "M6 4v12l10-6z",
  pin: "M6.5 3h7M8 3v5l-3 4h10l-3-4V3M10 12v5.5",
  star: "m10 2.8 2.2 4.7 5.1.6-3.8 3.5 1 5.1-4.5-2.5-4.5 2.5 1-5.1L2.7 8.1l5.1-.6z",
  hide: "M2 10q8-10.5 16 0-8 10.5-16 0zM4 17 16 3",
  view: "M2 10q8-10.5 16 0-8 10.5-16 0zM10 8a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  like: "M10 16.5 4 10.5a3.7 3.7 0 0 1 6-4.8 3.7 3.7 0 0 1 6 4.8z",
  comment: "M3 4h14v9.5H9L5.5 17v-3.5H3z",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;

export const IconButton = ({ icon, label, onClick }) => html`
  <button type="button" class="plain" title=${label} aria-label=${label} onClick=${onClick}>
    <${Icon} name=${icon} />
  </button>
`;
