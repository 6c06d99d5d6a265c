// A board while it is being edited: a preset is spelled out, and folded back if it is unchanged.

import { tokens } from "./editor.js";

export function draftOf({ name, origin, preset: presetName, formula, where, params, ...options }, presets) {
  const preset = presets.find((preset) => preset.name === presetName);
  const start = { ...preset?.params, ...params };
  return {
    preset,
    formula: formula ?? preset.formula,
    // The last line of a test may be a comment, which must not swallow the bracket.
    where: preset?.where && where ? `${preset.where} and (\n${where}\n)` : (where ?? preset?.where ?? ""),
    params: start,
    start,
    options,
  };
}

/** The names of the params that the draft reads, in the order in which it does. */
export function paramsInUse({ formula, where, params }) {
  return [...new Set(tokens(`${formula}\n${where}`))].filter((name) => Object.hasOwn(params, name));
}

export function followsPreset({ preset, formula, where }) {
  return preset?.formula === formula && (!preset.where || preset.where === where);
}

/** The board as the server takes it. */
export function specOf(draft) {
  const preset = followsPreset(draft) ? draft.preset : undefined;
  const changed = paramsInUse(draft).filter((name) => draft.params[name] !== preset?.params[name]);
  return {
    ...(preset ? { preset: preset.name } : { formula: draft.formula }),
    where: draft.where.trim() && !preset?.where ? draft.where : undefined,
    params: changed.length ? Object.fromEntries(changed.map((name) => [name, draft.params[name]])) : undefined,
    ...draft.options,
  };
}

/** The field, line and column that an error of the server points at, if it does. */
export function faultOf(error) {
  const match = error?.message.match(/, (formula|where): (line (\d+), column (\d+): .*)/s);
  if (!match) return undefined;
  const [, field, message, line, column] = match;
  const unknown = message.match(/a kind or a param .*, found "([^"]+)"/)?.[1];
  return { field, message, line: Number(line), column: Number(column), unknown };
}
