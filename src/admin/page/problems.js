// What is wrong, in sentences, at the top of the page.

import { List, fill, instantiate, latency, number, percent, times, traffic } from "./dom.js";
import { LEAST_ERRORS_PER_SECOND, LEAST_TRAFFIC, SLOW_SECONDS, hotKeys, sum, unitOf, usualSlowest } from "./figures.js";

/** @typedef {import("./figures.js").PoolReport} PoolReport */
/** @typedef {{ level: string, what: string, why?: string, pool?: string }} Problem */

const LEVELS = ["critical", "warning", "note"];
const MOST_PROBLEMS = 10;
/** More backends or keys than this with one problem are counted instead of named. */
const MOST_NAMED = 3;

const section = document.getElementById("problems");
const rows = new List(section.querySelector("ul"), () => instantiate("problem"));

/** @param {string[]} names */
function listed(names) {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${number(rest)} more` : "");
}

/** The backends in a state, highest `field` first. @param {PoolReport} report @param {string} state @param {string} field */
const inState = ({ backends }, state, field) =>
  backends.filter(({ states }) => states.includes(state)).sort((a, b) => b[field] - a[field]);

/** @param {{ name: string }[]} backends @param {string} state */
const are = (backends, state) => `${listed(backends.map(({ name }) => name))} ${backends.length === 1 ? "is" : "are"} ${state}.`;

/** @param {PoolReport} report @returns {Iterable<Problem>} */
function* healthProblems(report) {
  const { pool, backends } = report;
  if (backends.length === 0) yield { level: "critical", what: "The pool has no backends." };

  const down = inState(report, "down", "weight");
  if (down.length > 0) {
    const effect = pool.mode === "pinned" ? "Keys with that home are refused." : "Other backends stand in.";
    const why = down.length === backends.length ? "No backend is up." : effect;
    yield { level: down.every(({ draining }) => draining) ? "note" : "critical", what: are(down, "down"), why };
  }
  const slow = inState(report, "slow", "slowest_answer_seconds");
  if (slow.length > 0) {
    const answer = unitOf(pool) === "keys" ? "A reply" : "A probe";
    const why = `${answer} took ${latency(slow[0].slowest_answer_seconds)} in the last minute.`;
    yield { level: "warning", what: are(slow, "slow"), why };
  }
  const usual = usualSlowest(backends);
  if (usual > SLOW_SECONDS) {
    const [slowest] = inState(report, "up", "slowest_answer_seconds");
    const what = `Most backends took ${latency(usual)} or more to answer at some time in the last minute.`;
    yield { level: "warning", what, why: `Look at the proxy's host and the network. The slowest is ${slowest.name}.` };
  }
  const failing = inState(report, "failing", "errors_per_second");
  if (failing.length > 0) {
    const rate = number(sum(failing, (backend) => backend.errors_per_second));
    yield { level: "warning", what: are(failing, "failing"), why: `${rate} connects, probes or connections fail a second.` };
  }
}

/** @param {PoolReport} report @returns {Iterable<Problem>} */
function* trafficProblems(report) {
  const { pool, backends } = report;
  const [unit, keys] = [unitOf(pool), hotKeys(pool)];
  const describe = ({ part, per_second }) =>
    `${percent(part, 1)} of all ${unit === "keys" ? "keys asked for" : "bytes"} (${traffic(per_second, unit)})`;

  const overloaded = inState(report, "overloaded", "trafficLoad");
  const blamed = [];
  for (const backend of overloaded.slice(0, MOST_NAMED)) {
    const key = keys.find(({ home, per_second }) => home === backend.name && per_second > backend.asked_per_second / 5);
    blamed.push(key);
    yield {
      level: "warning",
      what: `${backend.name} has ${times(backend.trafficLoad)} its share of traffic.`,
      why: key ? `Its hottest key, ${key.key}, is ${describe(key)}.` : "No one key of its own is the cause.",
    };
  }
  if (overloaded.length > MOST_NAMED) yield { level: "warning", what: are(overloaded.slice(MOST_NAMED), "also overloaded") };

  const homeShare = ({ home }) => backends.find(({ name }) => name === home)?.traffic_share || 1;
  const hot = keys.filter((key) => key.per_second > LEAST_TRAFFIC[unit] && key.part > homeShare(key) && !blamed.includes(key));
  if (hot.length > 0) {
    const why = `It is ${describe(hot[0])}, which is more than the whole share of its home, ${hot[0].home}.`;
    yield { level: "note", what: `The key ${hot[0].key} is hot.`, why };
  }
}

/** @param {PoolReport} report @returns {Iterable<Problem>} */
function* requestProblems({ pool, history }) {
  if (pool.failed_per_second > LEAST_ERRORS_PER_SECOND) {
    const what = `${number(pool.failed_per_second)} requests fail a second.`;
    yield { level: "critical", what, why: `${percent(pool.timeouts_per_second, pool.failed_per_second)} of them time out.` };
  }
  const ratios = (history.hit_ratio ?? []).filter((ratio) => ratio !== null).sort((a, b) => a - b);
  const usual = ratios[Math.floor(ratios.length * 0.75)];
  if (pool.reads_per_second > LEAST_TRAFFIC.keys && pool.hit_ratio !== null && pool.hit_ratio < 0.8 * usual) {
    yield { level: "warning", what: `The hit ratio has fallen to ${percent(pool.hit_ratio, 1)}.`, why: `It was ${percent(usual, 1)}.` };
  }
  const refused = Object.entries(pool.refused_commands).sort((a, b) => b[1] - a[1]);
  if (refused.length > 0) {
    const isRecent = pool.refused_per_second > 0;
    yield {
      level: isRecent ? "warning" : "note",
      what: isRecent ? "Commands are being refused." : "Commands have been refused.",
      why: `So far: ${listed(refused.map(([command, count]) => `${command} (${number(count)})`))}.`,
    };
  }
}

/** @param {PoolReport} report @returns {Iterable<Problem>} */
function* connectionProblems(report) {
  const full = inState(report, "full", "load");
  if (full.length > 0) {
    const pinned = report.pool.mode === "pinned";
    const why = `New connections ${pinned ? "are refused" : "go to other backends"}.`;
    yield { level: pinned ? "critical" : "note", what: are(full, "full"), why };
  }
  const [away, active] = ["away", "active"].map((field) => sum(report.backends, (backend) => backend[field]));
  if (away >= 10 && away > active / 4) {
    const what = `${percent(away, active)} of connections are away from home.`;
    yield { level: "warning", what, why: "They use caches that may lack their data." };
  }
}

/** @param {object} status @param {PoolReport[]} reports */
export function drawProblems(status, reports) {
  const finders = [healthProblems, trafficProblems, requestProblems, connectionProblems];
  const problems = reports.flatMap((report) =>
    finders.flatMap((find) => [...find(report)]).map((problem) => ({ ...problem, pool: report.pool.name })),
  );
  if (status.open_connections > 0.8 * status.max_connections) {
    const used = percent(status.open_connections, status.max_connections);
    problems.push({ level: "warning", what: `The proxy is at ${used} of its connection limit.` });
  }
  problems.sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  if (problems.every(({ level }) => level === "note")) problems.unshift({ level: "fine", what: "Nothing is wrong." });
  const hidden = problems.splice(MOST_PROBLEMS).length;
  if (hidden > 0) problems.push({ level: "note", what: `And ${number(hidden)} more.` });

  section.hidden = false;
  rows.show(problems, ({ root, parts }, { level, what, why = "", pool = "" }) => {
    root.className = level;
    fill(parts, { pool, what, why });
    parts.pool.href = `#${encodeURIComponent(`pool-${pool}`)}`;
  });
}
