// ioredis through hrw-proxy.
// Usage: node ioredis.mjs HOST PORT KEY, then type names to look up.

import { createConnection } from "node:net";
import { createInterface } from "node:readline";
import { AbstractConnector, Redis } from "ioredis";

/**
 * A client whose every connection leads to the backend for `key`.
 * @param {string} host
 * @param {number} port
 * @param {Buffer} key
 * @returns {Redis}
 */
function connect(host, port, key) {
  const length = Buffer.alloc(2);
  length.writeUInt16BE(key.length);

  // The client's "connect" event is too late: its handshake has been written by then.
  class Routed extends AbstractConnector {
    /** @param {{ disconnectTimeout: number }} options */
    constructor(options) {
      super(options.disconnectTimeout);
    }

    async connect() {
      this.stream = createConnection(port, host);
      this.stream.once("error", (error) => (this.firstError = error));
      this.stream.write(Buffer.concat([length, key]));
      return this.stream;
    }
  }
  return new Redis({ Connector: Routed });
}

const [host, port, key] = process.argv.slice(2);
const cache = connect(host, Number(port), Buffer.from(key));
cache.on("error", (error) => console.error(error.message));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(await cache.get(line));
}
cache.disconnect();
