// What the page works out from /status: states, rates and the order of backends.

/**
 * A backend of /status, with what `assess` adds.
 * @typedef {object} Backend
 * @property {string} name
 * @property {string} address
 * @property {?string} tier
 * @property {number} weight
 * @property {number} active
 * @property {number} away
 * @property {number} share
 * @property {number} cap
 * @property {number} errors
 * @property {string} state One of `STATES`.
 * @property {number} load Open connections over the share.
 * @property {Record<string, number>} rates Each of `COUNTERS`, a second.
 */

/** Worst first. */
export const STATES = ["down", "full", "draining", "starting", "up"];
const COUNTERS = ["home", "overflow", "failover", "errors"];
const NAMES = new Intl.Collator("en", { numeric: true });

/** @returns {string} */
function stateOf({ up, draining, active, cap, ramp }) {
  if (!up) return "down";
  if (draining) return "draining";
  if (cap > 0 && active >= cap) return "full";
  return ramp < 1 ? "starting" : "up";
}

/**
 * @param {object[]} backends A pool's, now.
 * @param {object[]} earlier The same pool's, `seconds` ago.
 * @param {number} seconds
 * @returns {Backend[]}
 */
export function assess(backends, earlier, seconds) {
  const before = new Map(earlier.map((backend) => [backend.name, backend]));
  return backends.map((backend) => {
    const then = before.get(backend.name) ?? backend;
    const rates = {};
    for (const counter of COUNTERS) {
      // A backend that left and returned counts from zero again.
      rates[counter] = seconds > 0 ? Math.max(0, backend[counter] - then[counter]) / seconds : 0;
    }
    const load = backend.share > 0 ? backend.active / backend.share : 0;
    return { ...backend, state: stateOf(backend), load, rates };
  });
}

/** @param {Backend} a @param {Backend} b */
export const worstFirst = (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.load - a.load;

/**
 * The order for a small pool, whose rows are easier to watch if they do not move.
 * @param {Backend} a
 * @param {Backend} b
 */
export const downFirst = (a, b) => Number(b.state === "down") - Number(a.state === "down") || NAMES.compare(a.name, b.name);

/**
 * Whether each word is the backend's state, or is in its name, address or tier.
 * @param {Backend} backend
 * @param {string[]} words In lower case.
 */
export function matches({ name, address, tier, state }, words) {
  const text = `${name} ${address} ${tier ?? ""}`.toLowerCase();
  return words.every((word) => word === state || text.includes(word));
}
