// Templates. What they interpolate is always text or a property, never markup.

import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);
