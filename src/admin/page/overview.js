// A whole pool in one strip, however many backends it has.

import { number } from "./dom.js";
import { STATES } from "./figures.js";

const MOST_COLUMNS = 250;

/**
 * @param {HTMLElement} figure
 * @param {import("./figures.js").Backend[]} backends Worst first.
 * @param {number} scale The load at the top edge.
 */
export function drawOverview(figure, backends, scale) {
  const svg = figure.querySelector("svg");
  const step = Math.ceil(backends.length / MOST_COLUMNS);
  const columns = backends.filter((_, index) => index % step === 0);
  const outlines = Object.fromEntries(STATES.map((state) => [state, ""]));
  columns.forEach(({ state, load, share }, index) => {
    // A backend that is down or draining has no load to show, so it is drawn at full height to stand out.
    const height = share > 0 ? Math.max(load / scale, 0.02) : 1;
    outlines[state] += `M${index} 1v${-height.toFixed(3)}h0.8V1z`;
  });
  outlines.share = `M0 ${1 - 1 / scale}H${columns.length}`;

  svg.setAttribute("viewBox", `0 0 ${columns.length} 1`);
  svg.replaceChildren(
    ...Object.entries(outlines).map(([kind, outline]) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", kind);
      path.setAttribute("d", outline);
      return path;
    }),
  );
  const grouping = step > 1 ? ` Each column is the worst of ${step}.` : "";
  figure.querySelector("figcaption").textContent =
    `All ${number(backends.length)} backends, worst first, against their share (dashed).${grouping}` +
    " Red is down, amber is full, grey is draining or starting.";
}
