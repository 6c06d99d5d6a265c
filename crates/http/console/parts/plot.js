// A plot over time, drawn by uPlot.

import { useLayoutEffect, useRef } from "preact/hooks";
import { compact } from "../format.js";
import { html } from "../html.js";
import { Panel } from "./layout.js";

/** How far back a live plot reaches, in milliseconds. */
export const PLOT_SPAN = 300000;

const HEIGHT = 170;

function options(host, names, { format, span }) {
  // A canvas knows no CSS variables. They are read at each drawing, so that the theme can change.
  const paint =
    (name, opacity = 100) =>
    () => {
      host.style.caretColor = `color-mix(in srgb, var(--${name}) ${opacity}%, transparent)`;
      return getComputedStyle(host).caretColor;
    };
  const axis = { stroke: paint("muted"), font: `11px ${getComputedStyle(host).fontFamily}`, ticks: { show: false } };
  const clock = (seconds, step) => {
    const time = { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined, hour12: false };
    return new Date(seconds * 1000).toLocaleString([], step < 86400 ? time : { month: "short", day: "numeric" });
  };
  const series = (label, i) => ({
    label,
    stroke: paint(`series-${i % 6}`),
    fill: paint(`series-${i % 6}`, 10),
    width: 2,
    points: { show: false },
    // Away from the pointer, the legend has the latest value of a live plot, and the total of any other.
    value: (plot, value) => {
      const values = plot.data?.[i + 1] ?? [];
      const shown = value ?? (span ? values.at(-1) : values.reduce((sum, part) => sum + part, 0));
      return shown == null ? "–" : format(shown);
    },
  });
  // A live plot starts with a short axis, so that its first samples can be seen.
  const times = (_, from, to) => (span ? [Math.max(to - span / 1000, Math.min(from, to - 20)), to] : [from, to]);
  return {
    width: host.clientWidth,
    height: HEIGHT,
    padding: [10, 12, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { x: { range: times }, y: { range: (_, low, high) => [Math.min(0, low), Math.max(1, high * 1.1)] } },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => clock(tick, step)),
      },
      { ...axis, size: 52, grid: { stroke: paint("line"), width: 1 }, values: (_, ticks) => ticks.map(format) },
    ],
    series: [{ class: "u-time" }, ...names.map(series)],
  };
}

/** `times` are in milliseconds, and `series` has the values for each name. */
export function Plot({ label, times, series, format = compact, span }) {
  const host = useRef();
  const plot = useRef();
  const names = Object.keys(series);
  const data = [times.map((time) => time / 1000), ...Object.values(series)];

  useLayoutEffect(() => {
    const element = host.current;
    const made = (plot.current = new uPlot(options(element, names, { format, span }), data, element));
    const sizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizing.observe(element);
    return () => {
      sizing.disconnect();
      made.destroy();
    };
  }, [JSON.stringify(names)]);
  useLayoutEffect(() => plot.current.setData(data));

  return html`<div class="plot" role="group" aria-label=${label} ref=${host}></div>`;
}

/** A panel with a live plot of `series`, which has a value for each sample of `history`. */
export const Chart = ({ history, title, about, ...plot }) => html`
  <${Panel} title=${title} about=${about}>
    <${Plot} label=${title} times=${history.map(({ at }) => at)} span=${PLOT_SPAN} ...${plot} />
  <//>
`;
