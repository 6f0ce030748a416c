// One pool's section of the page.

import { List, fill, instantiate, latency, number, percent, times, traffic } from "./dom.js";
import { downFirst, matches, unitOf, worstFirst } from "./figures.js";
import { drawOverview } from "./overview.js";
import { drawTile, tilesOf } from "./tiles.js";

/** @typedef {import("./figures.js").Backend} Backend */

/** With at most this many backends, the table is short enough to need no overview. */
const FEW = 12;
const FIRST_ROWS = 25;
const MOST_ROWS = 400;
/** Bars reach at least this far past the share, which shows the default cap. */
const LEAST_SCALE = 1.5;
/** One hot key can put hundreds of shares on a backend, beside which every other bar would vanish. */
const MOST_TRAFFIC_SCALE = 4;

/** The loads at the bars' right edges. @typedef {{ connections: number, traffic: number }} Scales */

export class PoolView {
  root;
  #parts;
  #backendRows;
  #tiles;
  #keyRows;
  /** @type {Backend[]} */
  #backends = [];
  /** @type {Scales} */
  #scales;
  #unit;
  #rowLimit = FIRST_ROWS;

  constructor() {
    ({ root: this.root, parts: this.#parts } = instantiate("pool"));
    this.#backendRows = new List(this.#parts.backends, () => instantiate("backend"));
    this.#tiles = new List(this.#parts.tiles, () => instantiate("tile"));
    const keyRows = (part) => [part, new List(this.#parts[part].querySelector("tbody"), () => instantiate("key"))];
    this.#keyRows = Object.fromEntries(["byRequests", "byBytes", "byConnections"].map(keyRows));
    this.#parts.filter.addEventListener("input", () => this.#drawTable());
    this.#parts.more.addEventListener("click", () => {
      this.#rowLimit *= 4;
      this.#drawTable();
    });
  }

  /** @param {import("./figures.js").PoolReport} report */
  draw(report) {
    const [{ pool, backends, listeners }, parts] = [report, this.#parts];
    const few = backends.length <= FEW;
    const byRequest = listeners.some(({ key }) => key === "request");
    this.#backends = backends.sort(few ? downFirst : worstFirst);
    this.#scales = scalesOf(backends);
    this.#unit = unitOf(pool);

    this.root.id = `pool-${pool.name}`;
    this.root.classList.toggle("pinned", pool.mode === "pinned");
    this.root.classList.toggle("relay", pool.protocol === "tcp");
    this.root.classList.toggle("by-request", byRequest);
    const ports = listeners.map(({ address, key }) => `${address} (${key})`);
    fill(parts, {
      name: pool.name,
      mode: pool.mode,
      protocol: pool.protocol,
      about: [...ports, `membership ${pool.membership}`].join(" · "),
      unit: this.#unit === "keys" ? "Keys" : "Bytes",
    });
    this.#tiles.show(tilesOf(report, !byRequest), (view, tile) => drawTile(view, tile, report.stepSeconds));
    parts.overview.hidden = few;
    const measure = byRequest || pool.traffic_per_second > 0 ? "traffic" : "connections";
    if (!few) drawOverview(parts.overview, backends, measure, this.#scales[measure]);
    this.#drawTable();
    this.#drawKeys(pool);
  }

  /** @param {object} pool */
  #drawKeys(pool) {
    const tables = [
      ["byRequests", pool.keys_by_requests, (key) => traffic(key.per_second, "keys")],
      ["byBytes", pool.keys_by_bytes, (key) => traffic(key.per_second, "bytes")],
      ["byConnections", pool.hottest_keys, (key) => number(key.connections)],
    ];
    const found = tables.filter(([, keys]) => keys.length > 0);
    this.#parts.noKeys.hidden = found.length > 0;
    for (const [part, keys, amountOf] of tables) {
      this.#parts[part].hidden = keys.length === 0;
      this.#keyRows[part].show(keys.slice(0, found.length > 1 ? 5 : undefined), ({ parts: cells }, key) => {
        fill(cells, { key: key.key, home: key.home ?? "none", amount: amountOf(key) });
        cells.key.title = key.key;
        cells.home.title = key.home ?? "";
      });
    }
  }

  #drawTable() {
    const parts = this.#parts;
    const words = parts.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.#backends.filter((backend) => matches(backend, words));
    const shown = found.slice(0, this.#rowLimit);
    this.#backendRows.show(shown, (row, backend) => drawBackend(row.parts, backend, this.#scales, this.#unit));

    const cut = shown.length < found.length;
    const notes = [
      words.length > 0 && `${number(found.length)} of ${number(this.#backends.length)} match.`,
      cut && `Showing the worst ${shown.length} of ${number(found.length)}.`,
      this.root.classList.contains("pinned") && "Keys never leave their home here, so shares are only for comparison.",
    ];
    fill(parts, { shown: notes.filter(Boolean).join(" ") });
    parts.more.hidden = !cut || this.#rowLimit >= MOST_ROWS;
    parts.filter.hidden = this.#backends.length <= FEW && words.length === 0;
  }
}

/** What a backend's traffic over its share would be, if no read were spared it. @param {Backend} backend */
const askedLoad = ({ trafficLoad, asked_per_second, traffic_per_second }) =>
  traffic_per_second > 0 ? (trafficLoad * asked_per_second) / traffic_per_second : 0;

/** @param {Backend[]} backends @returns {Scales} */
function scalesOf(backends) {
  const reach = (read) => Math.ceil(4 * backends.reduce((most, next) => Math.max(most, read(next)), LEAST_SCALE)) / 4;
  return {
    // A hard maximum can be so far off that every bar would vanish.
    connections: reach(({ load, cap, share }) => Math.max(load, share > 0 ? Math.min(cap / share, 3) : 0)),
    traffic: reach((backend) => Math.min(Math.max(backend.trafficLoad, askedLoad(backend)), MOST_TRAFFIC_SCALE)),
  };
}

/**
 * Two lengths end to end, and marks for the share and the cap. A mark at 0 is left out.
 * @param {HTMLElement} bar
 * @param {{ first: number, total: number, share: number, cap: number }} lengths
 * @param {number} edge
 */
function drawBar(bar, { first, total, share, cap }, edge) {
  const shown = Math.min(Math.max(first, 0), edge);
  const second = Math.max(0, Math.min(total, edge) - shown);
  for (const [part, length] of Object.entries({ first: shown, second, share, cap })) {
    bar.style.setProperty(`--${part}`, percent(length, edge));
  }
  bar.classList.toggle("no-share", share === 0);
  bar.classList.toggle("no-cap", cap === 0 || cap > edge);
}

/**
 * @param {Record<string, HTMLElement>} cells
 * @param {Backend} backend
 * @param {Scales} scales
 * @param {"bytes" | "keys"} unit
 */
function drawBackend(cells, backend, scales, unit) {
  const { name, address, tier, state, states, active, away, share, cap, trafficLoad } = backend;
  fill(cells, {
    name,
    state,
    where: [address !== name && address, tier].filter(Boolean).join(" · "),
    weight: number(backend.weight),
    trafficLoad: trafficLoad > 0 ? times(trafficLoad) : "–",
    traffic: traffic(backend.traffic_per_second, unit),
    mean: latency(backend.mean_answer_seconds),
    slowest: latency(backend.slowest_answer_seconds),
    errors: number(backend.errors),
    active: number(active),
    cap: cap > 0 ? number(cap) : "–",
    overflow: number(backend.rates.overflow),
  });
  cells.name.title = name;
  cells.state.className = `state ${state}`;
  for (const [cell, trouble] of Object.entries({ trafficLoad: "overloaded", slowest: "slow", errors: "failing" })) {
    cells[cell].classList.toggle("warn", states.includes(trouble));
  }
  const trafficShare = Math.sign(backend.traffic_share);
  drawBar(cells.trafficBar, { first: trafficLoad, total: askedLoad(backend), share: trafficShare, cap: 0 }, scales.traffic);
  drawBar(cells.bar, { first: active - away, total: active, share, cap }, share * scales.connections);
  cells.bar.title = `Its share is ${number(share)} connections`;
}
