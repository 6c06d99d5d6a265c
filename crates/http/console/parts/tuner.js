// The lab's controls: the preset, the formula, its params and the board's other settings.

import { html } from "../html.js";
import { draftOf, followsPreset, paramsInUse } from "./draft.js";
import { Editor } from "./editor.js";
import { Field } from "./layout.js";

const NAMES = {
  "like, view, …": "A kind's count for all time",
  events: "All kinds together",
  "like[24h]": "The count in a window of 1m to 31d",
  "like[today]": "The count since midnight",
  "decayed(like, 6h)": "Each event halved for every 6h of its age",
  "last(comment)": "The time of the latest",
  "published, now, age": "In seconds: age/1h is hours",
  "featured, published_today": "1 or 0",
  "attr.price": "An attribute, or 0",
  "log10 ln exp sqrt abs sign floor min max if": "Functions",
  "let x = …;": "Names a part",
};

const LIMITS = { size: "Size", max_per_author: "Per author", max_per_channel: "Per channel" };

/** A number or a duration as its amount and unit. A time has neither. */
const amountOf = (value) =>
  String(value)
    .match(/^(\d*\.?\d+)(ms|[smhd]|)$/)
    ?.slice(1);

/** What was typed, as a number if that would be shown again as it was typed. */
const typed = (text) => (String(Number(text)) === text && isFinite(text) ? Number(text) : text);

function Param({ name, value, start, onInput }) {
  const [amount, unit] = amountOf(start) ?? [];
  const [now, nowUnit] = amountOf(value) ?? [];
  const step = Math.min(1, 10 ** Math.floor(Math.log10((Number(amount) || 1) / 5)));
  return html`
    <label for="param-${name}"><code>${name}</code></label>
    ${
      amount &&
      html`<input
      type="range"
      aria-label=${name}
      min=${unit ? step : 0}
      max=${(Number(amount) || 1) * 5}
      step=${step}
      value=${nowUnit === unit ? now : amount}
      onInput=${(event) => onInput(typed(event.target.value + unit))}
    />`
    }
    <input
      id="param-${name}"
      class=${amount ? "" : "wide"}
      value=${value}
      onInput=${(event) => onInput(typed(event.target.value))}
    />
  `;
}

function Options({ options, boards, onChange }) {
  const set = (name, value) => onChange({ ...options, [name]: value });
  const limit = ([name, label]) => html`
    <${Field} label=${label}>
      <input
        type="number"
        min="1"
        placeholder="No limit"
        value=${options[name] ?? ""}
        onInput=${(event) => set(name, event.target.value ? Number(event.target.value) : undefined)}
      />
    <//>
  `;
  return html`
    <div class="options">
      ${Object.entries(LIMITS).map(limit)}
      <${Field} label="Then">
        <select value=${options.then ?? ""} onChange=${(event) => set("then", event.target.value || undefined)}>
          <option value="">The list ends</option>
          ${boards.map(({ name }) => html`<option value=${name}>${name}</option>`)}
        </select>
      <//>
    </div>
    <label class="check">
      <input type="checkbox" checked=${options.pins} onChange=${(event) => set("pins", event.target.checked)} />
      Pinned items come first
    </label>
  `;
}

export function Tuner({ draft, presets, boards, fault, onChange }) {
  const set = (changes) => onChange({ ...draft, ...changes });
  const setParam = (name, value) => set({ params: { ...draft.params, [name]: value } });
  const preset = followsPreset(draft) ? draft.preset : undefined;
  const params = paramsInUse(draft);
  const editor = (name, label, placeholder) => html`
    <${Editor}
      ...${{ name, label, placeholder }}
      text=${draft[name]}
      fault=${fault?.field === name ? fault : undefined}
      onInput=${(text) => set({ [name]: text })}
    >
      ${fault?.unknown && html`<button onClick=${() => setParam(fault.unknown, 1)}>Make ${fault.unknown} a param</button>`}
    <//>
  `;
  const param = (name) => html`
    <${Param}
      key=${name}
      name=${name}
      value=${draft.params[name]}
      start=${draft.start[name] ?? 1}
      onInput=${(value) => setParam(name, value)}
    />
  `;
  return html`
    <${Field} label="Preset">
      <select
        id="preset"
        value=${preset?.name ?? ""}
        onChange=${(event) => onChange(draftOf({ ...draft.options, preset: event.target.value }, presets))}
      >
        <option value="" disabled>A formula of your own</option>
        ${presets.map(({ name }) => html`<option value=${name}>${name}</option>`)}
      </select>
      ${preset && html`<small>${preset.about}.</small>`}
    <//>
    ${editor("formula", "Score", "like - dislike")}
    ${editor("where", "Only where", "Every item. Or try: age < 2d")}
    ${params.length > 0 && html`<div class="params" role="group" aria-label="Params">${params.map(param)}</div>`}
    <details>
      <summary>Size, caps and pins</summary>
      <${Options} options=${draft.options} boards=${boards} onChange=${(options) => set({ options })} />
    </details>
    <details>
      <summary>What a formula can use</summary>
      <dl class="legend">
        ${Object.entries(NAMES).map(([name, meaning]) => html`<dt><code>${name}</code></dt><dd>${meaning}</dd>`)}
      </dl>
    </details>
  `;
}
