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
 * @property {number} traffic_per_second
 * @property {number} asked_per_second
 * @property {number} traffic_share
 * @property {number} errors_per_second
 * @property {?number} mean_answer_seconds
 * @property {?number} slowest_answer_seconds
 * @property {string[]} states Those of `STATES` that apply.
 * @property {string} state The worst of them.
 * @property {number} trafficLoad Traffic over the share.
 * @property {number} load Open connections over the share.
 * @property {Record<string, number>} rates Each of `COUNTERS`, a second.
 */

/**
 * All that the page knows of one pool.
 * @typedef {object} PoolReport
 * @property {object} pool As in /status.
 * @property {Backend[]} backends
 * @property {{ address: string, key: string }[]} listeners
 * @property {number} seconds What the backends' `rates` cover; 0 until there are two samples.
 * @property {Record<string, (?number)[]>} history As in /history.
 * @property {number} stepSeconds
 */

/** Worst first. */
export const STATES = ["down", "overloaded", "slow", "failing", "full", "draining", "starting", "up"];
const COUNTERS = ["home", "overflow", "failover"];
const NAMES = new Intl.Collator("en", { numeric: true });

// These match deploy/prometheus/alerts.yml.
export const SLOW_SECONDS = 0.1;
const MOST_OVER_SHARE = 1.5;
export const LEAST_ERRORS_PER_SECOND = 0.1;
/** Traffic below this harms no cache, however uneven it is. */
export const LEAST_TRAFFIC = { bytes: 20_000, keys: 100 };

/** What a pool's traffic is counted in. @param {object} pool @returns {"bytes" | "keys"} */
export const unitOf = (pool) => (pool.protocol === "tcp" ? "bytes" : "keys");

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} read
 */
export const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);

/**
 * The median of the backends' slowest answers, or 0 if there is nothing to compare.
 * @param {object[]} backends
 */
export function usualSlowest(backends) {
  const timed = backends.filter((backend) => backend.up && backend.slowest_answer_seconds !== null);
  const seconds = timed.map((backend) => backend.slowest_answer_seconds).sort((a, b) => a - b);
  return seconds.length > 1 ? seconds[Math.floor((seconds.length - 1) / 2)] : 0;
}

/**
 * @param {object} backend
 * @param {number} trafficLoad
 * @param {"bytes" | "keys"} unit
 * @param {number} slowSeconds
 * @returns {string[]}
 */
function statesOf(backend, trafficLoad, unit, slowSeconds) {
  if (!backend.up) return ["down"];
  const holds = {
    overloaded: trafficLoad > MOST_OVER_SHARE && backend.traffic_per_second > LEAST_TRAFFIC[unit],
    slow: backend.slowest_answer_seconds > slowSeconds,
    failing: backend.errors_per_second > LEAST_ERRORS_PER_SECOND,
    full: backend.cap > 0 && backend.active >= backend.cap,
    draining: backend.draining,
    starting: backend.ramp < 1,
    up: true,
  };
  return STATES.filter((state) => holds[state]);
}

/**
 * @param {object} pool As in /status.
 * @param {object[]} earlier Its backends, `seconds` ago.
 * @param {number} seconds
 * @returns {Backend[]}
 */
export function assess(pool, earlier, seconds) {
  const before = new Map(earlier.map((backend) => [backend.name, backend]));
  // A pause on the proxy's own host delays every backend's answers alike.
  const slowSeconds = Math.max(SLOW_SECONDS, 1.5 * usualSlowest(pool.backends));
  return pool.backends.map((backend) => {
    const then = before.get(backend.name) ?? backend;
    const rates = {};
    for (const counter of COUNTERS) {
      // A backend that left and returned counts from zero again.
      rates[counter] = seconds > 0 ? Math.max(0, backend[counter] - then[counter]) / seconds : 0;
    }
    const load = backend.share > 0 ? backend.active / backend.share : 0;
    const fairTraffic = backend.traffic_share * pool.traffic_per_second;
    const trafficLoad = fairTraffic > 0 ? backend.traffic_per_second / fairTraffic : 0;
    const states = statesOf(backend, trafficLoad, unitOf(pool), slowSeconds);
    return { ...backend, states, state: states[0], load, trafficLoad, rates };
  });
}

/**
 * The hottest keys, each with its part of what the pool's clients ask for.
 * @param {object} pool
 * @returns {{ key: string, home: ?string, per_second: number, part: number }[]}
 */
export function hotKeys(pool) {
  const keys = unitOf(pool) === "keys" ? pool.keys_by_requests : pool.keys_by_bytes;
  // The keys' rates are estimates, so together they can come to more than the pool's.
  const whole = Math.max(sum(pool.backends, (backend) => backend.asked_per_second), sum(keys, (key) => key.per_second));
  return keys.map((key) => ({ ...key, part: key.per_second / whole }));
}

/** @param {Backend} a @param {Backend} b */
export const worstFirst = (a, b) =>
  STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.trafficLoad - a.trafficLoad || b.load - a.load;

/**
 * The order for a small pool, whose rows are easier to watch if they do not move.
 * @param {Backend} a
 * @param {Backend} b
 */
export const downFirst = (a, b) => Number(b.state === "down") - Number(a.state === "down") || NAMES.compare(a.name, b.name);

/**
 * Whether each word is one of the backend's states, or is in its name, address or tier.
 * @param {Backend} backend
 * @param {string[]} words In lower case.
 */
export function matches({ name, address, tier, states }, words) {
  const text = `${name} ${address} ${tier ?? ""}`.toLowerCase();
  return words.every((word) => states.includes(word) || text.includes(word));
}
