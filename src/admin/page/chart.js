// A few minutes of one figure, as a small chart.

import { drawPaths } from "./dom.js";

/** A process that has just started has so few points that they would be stretched out of shape. */
const LEAST_STEPS = 15;

/**
 * The newest value is at the right edge, and the scale starts at zero.
 * @param {SVGElement} svg
 * @param {(?number)[]} values Oldest first. Where nothing was measured there is a gap.
 * @param {number} top The value at the top edge.
 */
export function drawChart(svg, values, top) {
  const width = Math.max(values.length - 1, LEAST_STEPS);
  const outlines = { area: "", line: "" };
  values.forEach((value, index) => {
    if (value === null) return;
    const x = width - (values.length - 1 - index);
    const point = `${x} ${(top > 0 ? 1 - value / top : 1).toFixed(3)}`;
    const [begins, ends] = [index - 1, index + 1].map((next) => (values[next] ?? null) === null);
    outlines.line += `${begins ? `M${point}` : ""}L${point}`;
    outlines.area += `${begins ? `M${x} 1` : ""}L${point}${ends ? "V1z" : ""}`;
  });
  drawPaths(svg, width, outlines);
}
