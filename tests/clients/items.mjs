export const url = `redis://${process.env.PROXY_ADDRESS}`;

/** Enough keys to reach every cache, with their values. */
export function items(prefix) {
  const keys = Array.from({ length: 40 }, (_, n) => `${prefix}:${n}`);
  const values = keys.map((key) => `value\r\nof ${key}`);
  return { keys, values, pairs: keys.map((key, n) => [key, values[n]]) };
}
