// A whole pool in one strip, however many backends it has.

import { drawPaths, number } from "./dom.js";
import { STATES } from "./figures.js";

const MOST_COLUMNS = 250;

/**
 * @param {HTMLElement} figure
 * @param {import("./figures.js").Backend[]} backends Worst first.
 * @param {"traffic" | "connections"} measure
 * @param {number} scale The load at the top edge.
 */
export function drawOverview(figure, backends, measure, scale) {
  const step = Math.ceil(backends.length / MOST_COLUMNS);
  const columns = backends.filter((_, index) => index % step === 0);
  const outlines = Object.fromEntries(STATES.map((state) => [state, ""]));
  columns.forEach(({ state, load, trafficLoad, share }, index) => {
    // A backend that is down or draining has no load to show, so it is drawn at full height to stand out.
    const height = share > 0 ? Math.min(Math.max((measure === "traffic" ? trafficLoad : load) / scale, 0.02), 1) : 1;
    outlines[state] += `M${index} 1v${-height.toFixed(3)}h0.8V1z`;
  });
  outlines.share = `M0 ${1 - 1 / scale}H${columns.length}`;

  drawPaths(figure.querySelector("svg"), columns.length, outlines);
  const grouping = step > 1 ? ` Each column is the worst of ${step}.` : "";
  figure.querySelector("figcaption").textContent =
    `All ${number(backends.length)} backends, worst first: ${measure} against their share (dashed).${grouping}` +
    " Red is down, amber is slow, overloaded, failing or full, grey is draining or starting.";
}
