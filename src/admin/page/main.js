// Polls /status and /history, and keeps the page in step with them.

import { List, duration, fill, number } from "./dom.js";
import { assess } from "./figures.js";
import { PoolView } from "./pool.js";
import { drawProblems } from "./problems.js";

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

/** @param {object} status @param {object | undefined} history */
function draw(status, history) {
  const isEarlier = (sample) => sample.pid === status.pid && sample.uptime_seconds < status.uptime_seconds;
  samples = [...samples.filter(isEarlier).slice(1 - RATE_SAMPLES), status];
  const seconds = status.uptime_seconds - samples[0].uptime_seconds;
  fill(parts, {
    process:
      `${status.version} · pid ${status.pid} · up ${duration(status.uptime_seconds)} · ` +
      `${number(status.open_connections)} of ${number(status.max_connections)} connections`,
    alert: status.draining ? "The proxy is draining, and will stop." : "",
  });
  const histories = new Map(Object.entries(history?.pools ?? {}));
  const reports = status.pools.map((pool) => {
    const earlier = samples[0].pools.find(({ name }) => name === pool.name)?.backends ?? [];
    return {
      pool,
      backends: assess(pool, earlier, seconds),
      listeners: status.listeners.filter((listener) => listener.pool === pool.name),
      seconds,
      history: histories.get(pool.name) ?? {},
      stepSeconds: history?.step_seconds ?? 0,
    };
  });
  drawProblems(status, reports);
  pools.show(reports, (view, report) => view.draw(report));
}

/** @param {string} path @returns {Promise<object | undefined>} */
async function fetchJson(path) {
  try {
    const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

async function refresh() {
  const [status, history] = await Promise.all(["status", "history"].map(fetchJson));
  document.body.classList.toggle("stale", !status);
  if (status) {
    lastAnswer = new Date();
    draw(status, history);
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
