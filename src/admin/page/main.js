// Polls /status and keeps the page in step with it.

import { List, fill, number } from "./dom.js";
import { assess } from "./figures.js";
import { PoolView } from "./pool.js";

const INTERVAL_MS = 1000;
/** The status of a large fleet is polled less often, since each answer costs the proxy time. */
const INTERVAL_PER_BACKEND_MS = 0.3;
const TIMEOUT_MS = 5000;
const RATE_SAMPLES = 5;

const parts = Object.fromEntries(["process", "alert", "pause"].map((id) => [id, document.getElementById(id)]));
const pools = new List(document.querySelector("main"), () => new PoolView());
/** Recent answers from one process, oldest first. */
let samples = [];
/** @type {Date | undefined} */
let lastAnswer;

/** @param {number} seconds */
function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** @param {object} status */
function draw(status) {
  const isEarlier = (sample) => sample.pid === status.pid && sample.uptime_seconds < status.uptime_seconds;
  samples = [...samples.filter(isEarlier).slice(1 - RATE_SAMPLES), status];
  const seconds = status.uptime_seconds - samples[0].uptime_seconds;
  fill(parts, {
    process:
      `${status.version} · pid ${status.pid} · up ${duration(status.uptime_seconds)} · ` +
      `${number(status.open_connections)} of ${number(status.max_connections)} connections`,
    alert: status.draining ? "The proxy is draining, and will stop." : "",
  });
  pools.show(status.pools, (view, pool) => {
    const earlier = samples[0].pools.find(({ name }) => name === pool.name)?.backends ?? [];
    const listeners = status.listeners.filter((listener) => listener.pool === pool.name);
    view.draw(pool, assess(pool.backends, earlier, seconds), listeners, seconds);
  });
}

/** @returns {Promise<object | undefined>} */
async function fetchStatus() {
  try {
    const response = await fetch("status", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

async function refresh() {
  const status = await fetchStatus();
  document.body.classList.toggle("stale", !status);
  if (status) {
    lastAnswer = new Date();
    draw(status);
  } else {
    const since = lastAnswer ? ` These figures are from ${lastAnswer.toLocaleTimeString()}.` : "";
    fill(parts, { alert: `The proxy is not answering.${since} Still trying.` });
  }
}

async function poll() {
  try {
    // After a gap, old samples would make the rates an average over all of it.
    if (parts.pause.checked || (document.hidden && lastAnswer)) samples = [];
    else await refresh();
  } finally {
    const backends = (samples.at(-1)?.pools ?? []).reduce((sum, pool) => sum + pool.backends.length, 0);
    setTimeout(poll, Math.max(INTERVAL_MS, backends * INTERVAL_PER_BACKEND_MS));
  }
}

poll();
