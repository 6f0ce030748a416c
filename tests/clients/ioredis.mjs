// ioredis with its default settings.

import { deepEqual, equal } from "node:assert/strict";
import { test } from "node:test";
import Redis from "ioredis";
import { items, url } from "./items.mjs";

function connect(t, options = {}) {
  const client = new Redis(url, options);
  // Without this it would hide a lost connection by making another.
  client.on("reconnecting", () => {
    throw new Error("the connection was lost");
  });
  t.after(() => client.quit());
  return client;
}

test("commands with many keys", async (t) => {
  const [cache, { keys, values, pairs }] = [connect(t), items("many")];
  equal(await cache.mset(new Map(pairs)), "OK");
  deepEqual(await cache.mget(...keys, "absent"), [...values, null]);
  const scanned = await cache.scanStream({ match: "many:*" }).toArray();
  deepEqual(new Set(scanned.flat()), new Set(keys));
  equal(await cache.del(keys), keys.length);
});

test("a transaction", async (t) => {
  const results = await connect(t).multi().hset("{cart}:a", { n: 1 }).hgetall("{cart}:a").incr("{cart}:b").exec();
  deepEqual(results, [[null, 1], [null, { n: "1" }], [null, 1]]);
});

// It sends the script with the first key and only its hash with the others, which have other homes.
// After NOSCRIPT it would send the script again, but too late for the read that follows.
test("defineCommand in a pipeline", async (t) => {
  const [cache, { keys, values, pairs }] = [connect(t), items("script")];
  cache.defineCommand("store", { numberOfKeys: 1, lua: "return redis.call('SET', KEYS[1], ARGV[1])" });
  const pipeline = cache.pipeline();
  pairs.forEach((pair) => pipeline.store(...pair));
  deepEqual(await pipeline.mget(keys).exec(), [...keys.map(() => [null, "OK"]), [null, values]]);
});

test("auto-pipelining", async (t) => {
  const [cache, { keys, values, pairs }] = [connect(t, { enableAutoPipelining: true }), items("auto")];
  const writes = pairs.map((pair) => cache.set(...pair));
  const reads = keys.map((key) => cache.get(key));
  deepEqual(await Promise.all([...writes, ...reads]), [...keys.map(() => "OK"), ...values]);
});

test("WATCH sees another writer", async (t) => {
  const [ours, theirs] = [connect(t), connect(t)];
  await ours.watch("watched");
  await theirs.set("watched", "theirs");
  equal(await ours.multi().set("watched", "ours").exec(), null);
  equal(await ours.get("watched"), "theirs");
});

test("a blocking pop", async (t) => {
  const [popped, producer] = [connect(t).blpop("jobs", 10), connect(t)];
  equal(await producer.blpop("no jobs", 0.1), null);
  await producer.rpush("jobs", "job");
  deepEqual(await popped, ["jobs", "job"]);
});

test("many clients", async (t) => {
  const counts = await Promise.all(Array.from({ length: 100 }, () => connect(t).incr("clients")));
  equal(new Set(counts).size, 100);
});
