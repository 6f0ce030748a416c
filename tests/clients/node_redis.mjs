// node-redis with its default settings.

import { deepEqual, equal, rejects } from "node:assert/strict";
import { test } from "node:test";
import { createClient, WatchError } from "redis";
import { items, url } from "./items.mjs";

async function connect(t) {
  const client = await createClient({ url }).connect();
  t.after(() => client.close());
  return client;
}

test("commands with many keys", async (t) => {
  const [cache, { keys, values, pairs }] = [await connect(t), items("many")];
  equal(await cache.mSet(pairs), "OK");
  deepEqual(await cache.mGet([...keys, "absent"]), [...values, null]);
  const scanned = [];
  for await (const page of cache.scanIterator({ MATCH: "many:*" })) scanned.push(...page);
  deepEqual(new Set(scanned), new Set(keys));
  equal(await cache.del(keys), keys.length);
});

test("commands of one tick, which it pipelines", async (t) => {
  const [cache, { keys, values, pairs }] = [await connect(t), items("tick")];
  const writes = pairs.map(([key, value]) => cache.hSet(key, { value }));
  const reads = keys.map(async (key) => (await cache.hGetAll(key)).value);
  deepEqual(await Promise.all([...writes, ...reads]), [...keys.map(() => 1), ...values]);
});

test("a script by its hash", async (t) => {
  const [cache, { keys }] = [await connect(t), items("script")];
  const hash = await cache.scriptLoad("return KEYS[1]");
  deepEqual(await Promise.all(keys.map((key) => cache.evalSha(hash, { keys: [key] }))), keys);
});

test("transactions and WATCH", async (t) => {
  const [ours, theirs] = [await connect(t), await connect(t)];
  await ours.watch("{cart}:a");
  deepEqual(await theirs.multi().incr("{cart}:a").decr("{cart}:b").exec(), [1, -1]);
  await rejects(ours.multi().set("{cart}:a", "ours").exec(), WatchError);
  equal(await ours.get("{cart}:a"), "1");
});

test("a blocking pop", async (t) => {
  const [popped, producer] = [(await connect(t)).blPop("jobs", 10), await connect(t)];
  equal(await producer.blPop("no jobs", 0.1), null);
  await producer.rPush("jobs", "job");
  deepEqual(await popped, { key: "jobs", element: "job" });
});

test("many clients", async (t) => {
  const count = async () => (await connect(t)).incr("clients");
  equal(new Set(await Promise.all(Array.from({ length: 100 }, count))).size, 100);
});
