// A pool's headline figures, most of them over a chart of their history.

import { drawChart } from "./chart.js";
import { duration, fill, latency, number, percent, times, traffic } from "./dom.js";
import { STATES, sum, unitOf } from "./figures.js";

/** @typedef {import("./figures.js").Backend} Backend */

/**
 * @typedef {object} Tile
 * @property {string} title
 * @property {string} value
 * @property {string} note
 * @property {string | false} [tone] A class for the value.
 * @property {(?number)[]} [history]
 * @property {(value: number) => string} [format] Writes a value of the history.
 */

/** @param {Backend[]} backends @param {string} field @returns {Backend | undefined} */
const highest = (backends, field) =>
  backends.reduce((most, next) => (next[field] > (most?.[field] ?? 0) ? next : most), undefined);

/**
 * @param {import("./figures.js").PoolReport} report
 * @param {boolean} placesConnections
 * @returns {Tile[]}
 */
export function tilesOf({ pool, backends, seconds, history }, placesConnections) {
  const count = (state) => backends.filter(({ states }) => states.includes(state)).length;
  const troubles = STATES.filter((state) => state !== "up" && count(state) > 0);
  const calm = backends.length > 0 ? "none stands out" : "none found yet";
  const [busiest, slowest] = ["trafficLoad", "slowest_answer_seconds"].map((field) => highest(backends, field));
  const rate = (counter) => sum(backends, ({ rates }) => rates[counter]);
  const placed = rate("home") + rate("overflow") + rate("failover");
  const measured = (text) => (seconds > 0 ? text : "–");
  const unit = unitOf(pool);
  const routed = unit === "keys";
  const [reads, writes] = [pool.reads_per_second ?? 0, pool.writes_per_second ?? 0];
  const [shared, copied] = [pool.shared_per_second ?? 0, pool.copied_per_second ?? 0];
  const keys = `${number(pool.active_keys)} ${pool.active_keys === 1 ? "key" : "keys"}`;

  return [
    {
      title: "Backends up",
      value: `${number(count("up"))} of ${number(backends.length)}`,
      note: troubles.map((state) => `${number(count(state))} ${state}`).join(", ") || calm,
      tone: (count("down") > 0 || backends.length === 0) && "bad",
    },
    {
      title: routed ? "Keys sent" : "Traffic",
      value: traffic(pool.traffic_per_second, unit),
      note: routed ? `${percent(writes, reads + writes)} writes` : "in both directions",
      history: history.traffic_per_second,
      format: (value) => traffic(value, unit),
    },
    {
      title: "Busiest",
      value: busiest ? `${times(busiest.trafficLoad)} share` : "–",
      note: busiest?.name ?? "idle",
      tone: count("overloaded") > 0 && "warn",
      history: history.peak_over_share,
      format: times,
    },
    {
      title: routed ? "Slowest reply" : "Slowest probe",
      value: latency(slowest?.slowest_answer_seconds ?? null),
      note: slowest?.name ?? "none in the last minute",
      tone: count("slow") > 0 && "warn",
      history: history.slowest_answer_seconds,
      format: latency,
    },
    {
      title: "Errors",
      value: `${number(pool.errors_per_second)}/s`,
      note: routed ? `${number(pool.timeouts_per_second ?? 0)}/s timeouts` : "connects, probes, resets",
      history: history.errors_per_second,
      format: (value) => `${number(value)}/s`,
    },
    routed && {
      title: "Hit ratio",
      value: typeof pool.hit_ratio === "number" ? percent(pool.hit_ratio, 1) : "–",
      note: `of ${traffic(reads, unit)} read`,
      history: history.hit_ratio,
      format: (value) => percent(value, 1),
    },
    routed && {
      title: "Reads spared",
      value: percent(shared + copied, reads),
      note: `${percent(shared, reads)} shared, ${percent(copied, reads)} from copies`,
    },
    placesConnections && {
      title: "Connections",
      value: number(pool.active_connections),
      note: `${keys}, ${measured(number(placed))} new/s`,
      history: history.connections,
      format: number,
    },
    placesConnections && pool.mode === "bounded" && {
      title: "Overflow",
      value: measured(percent(rate("overflow"), placed)),
      note: measured(`and ${percent(rate("failover"), placed)} failover`),
    },
  ].filter(Boolean);
}

/**
 * @param {import("./dom.js").View} view
 * @param {Tile} tile
 * @param {number} stepSeconds
 */
export function drawTile({ root, parts }, { title, value, note, tone, history, format }, stepSeconds) {
  root.dataset.tile = title;
  fill(parts, { title, value, note });
  parts.value.className = tone || "";
  parts.chart.hidden = !history;
  if (!history) return;
  const [svg, top] = [parts.chart.firstElementChild, Math.max(0, ...history)];
  const span = duration(history.length * stepSeconds);
  fill(parts, { peak: top > 0 ? `peak ${format(top)} in ${span}` : `none in ${span}` });
  svg.setAttribute("aria-label", `${title} over the last ${span}`);
  drawChart(svg, history, top);
}
