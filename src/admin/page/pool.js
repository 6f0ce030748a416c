// One pool's section of the page.

import { List, fill, instantiate, number, percent } from "./dom.js";
import { STATES, downFirst, matches, worstFirst } from "./figures.js";
import { drawOverview } from "./overview.js";

/** @typedef {import("./figures.js").Backend} Backend */

/** With at most this many backends, the table is short enough to need no overview. */
const FEW = 12;
const FIRST_ROWS = 25;
const MOST_ROWS = 400;
/** Bars reach at least this far past the share, which shows the default cap. */
const LEAST_SCALE = 1.5;

export class PoolView {
  root;
  #parts;
  #backendRows;
  #keyRows;
  /** @type {Backend[]} */
  #backends = [];
  #scale = LEAST_SCALE;
  #rowLimit = FIRST_ROWS;

  constructor() {
    ({ root: this.root, parts: this.#parts } = instantiate("pool"));
    this.#backendRows = new List(this.#parts.backends, () => instantiate("backend"));
    this.#keyRows = new List(this.#parts.keys, () => instantiate("key"));
    this.#parts.filter.addEventListener("input", () => this.#drawTable());
    this.#parts.more.addEventListener("click", () => {
      this.#rowLimit *= 4;
      this.#drawTable();
    });
  }

  /**
   * @param {object} pool As in /status.
   * @param {Backend[]} backends
   * @param {{ address: string, key: string }[]} listeners
   * @param {number} seconds What the rates cover; 0 until there are two samples.
   */
  draw(pool, backends, listeners, seconds) {
    const parts = this.#parts;
    const few = backends.length <= FEW;
    this.#backends = backends.sort(few ? downFirst : worstFirst);
    const reach = backends.reduce(
      // A hard maximum can be so far off that every bar would vanish.
      (most, { load, cap, share }) => Math.max(most, load, share > 0 ? Math.min(cap / share, 3) : 0),
      LEAST_SCALE,
    );
    this.#scale = Math.ceil(reach * 4) / 4;

    this.root.classList.toggle("pinned", pool.mode === "pinned");
    const ports = listeners.map(({ address, key }) => `${address} (${key})`);
    fill(parts, {
      name: pool.name,
      mode: pool.mode,
      about: [...ports, `membership ${pool.membership}`].join(" · "),
    });
    this.#drawTiles(pool, seconds);
    parts.overview.hidden = few;
    if (!few) drawOverview(parts.overview, backends, this.#scale);
    this.#drawTable();

    parts.noKeys.hidden = pool.hottest_keys.length > 0;
    this.#keyRows.show(pool.hottest_keys, ({ parts: cells }, { key, home, connections }) => {
      fill(cells, { key, home: home ?? "none", connections: number(connections) });
      cells.key.title = key;
      cells.home.title = home ?? "";
    });
  }

  /** @param {object} pool @param {number} seconds */
  #drawTiles(pool, seconds) {
    const backends = this.#backends;
    const count = (state) => backends.filter((backend) => backend.state === state).length;
    const sum = (counter) => backends.reduce((total, { rates }) => total + rates[counter], 0);
    const troubles = STATES.filter((state) => state !== "up" && count(state) > 0);
    const busiest = backends.reduce((most, next) => (next.load > most.load ? next : most), { load: 0, name: "idle" });
    const placed = sum("home") + sum("overflow") + sum("failover");
    const measured = (text) => (seconds > 0 ? text : "–");
    const calm = backends.length > 0 ? "all healthy" : "none found yet";
    fill(this.#parts, {
      up: `${number(backends.length - count("down"))} of ${number(backends.length)}`,
      upNote: troubles.map((state) => `${number(count(state))} ${state}`).join(", ") || calm,
      open: number(pool.active_connections),
      openNote: `${number(pool.active_keys)} ${pool.active_keys === 1 ? "key" : "keys"}`,
      busiest: `${busiest.load.toFixed(2)}× share`,
      busiestNote: busiest.name,
      rate: measured(number(placed)),
      rateNote: measured(`${number(sum("errors"))} errors a second`),
      overflow: measured(percent(sum("overflow"), placed)),
      overflowNote: measured(`and ${percent(sum("failover"), placed)} failover`),
    });
    this.#parts.up.classList.toggle("bad", count("down") > 0 || backends.length === 0);
  }

  #drawTable() {
    const parts = this.#parts;
    const words = parts.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.#backends.filter((backend) => matches(backend, words));
    const shown = found.slice(0, this.#rowLimit);
    this.#backendRows.show(shown, (row, backend) => drawBackend(row.parts, backend, this.#scale));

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

/**
 * @param {Record<string, HTMLElement>} cells
 * @param {Backend} backend
 * @param {number} scale The load at the bar's right edge.
 */
function drawBackend(cells, backend, scale) {
  const { name, address, tier, state, active, away, share, cap } = backend;
  fill(cells, {
    name,
    state,
    where: [address !== name && address, tier].filter(Boolean).join(" · "),
    weight: number(backend.weight),
    active: number(active),
    share: share > 0 ? number(share) : "–",
    cap: cap > 0 ? number(cap) : "–",
    overflow: number(backend.rates.overflow),
    errors: number(backend.errors),
  });
  cells.name.title = name;
  cells.state.className = `state ${state}`;

  const edge = share * scale;
  const lengths = { "at-home": Math.max(0, active - away), "from-away": away, share, cap };
  for (const [part, length] of Object.entries(lengths)) {
    cells.bar.style.setProperty(`--${part}`, percent(length, edge));
  }
  cells.bar.classList.toggle("no-share", share === 0);
  cells.bar.classList.toggle("no-cap", cap === 0 || cap > edge);
}
