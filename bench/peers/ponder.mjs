// Ponder on PGlite, from an empty cache, as `ponder start` runs it.
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { measureUntil, scratch } from "../support/measure.mjs";
import { npmInstalled } from "./install.mjs";
import { ponderProject } from "./ponder-project.mjs";

// The last release that runs on Node 20.
const PACKAGES = ["ponder@0.16.10", "hono@4", "viem@2", "typescript@5"];
const HOST = "127.0.0.1";

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/**
 * Indexes `events` (human-readable ABI lines) of one contract, with `toBlock` included, and returns
 * `{ seconds, cpuSeconds, peakMb, events }`: the time until `/ready`, and the rows stored by then.
 * Ponder leaves the blocks that it deems unfinalised (the top 30 of an unknown chain) until after `/ready`, so end the
 * range below them to compare counts.
 */
export async function runPonder(job) {
  const modules = npmInstalled("ponder", PACKAGES);
  const folder = scratch();
  symlinkSync(modules, join(folder, "node_modules"));
  for (const [path, text] of Object.entries(ponderProject(job))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  const port = await freePort();
  const get = (path) => fetch(`http://${HOST}:${port}${path}`);
  const args = [join(modules, ".bin", "ponder"), "start", "--schema", "bench", "--hostname", HOST, "--port", port];
  let events;
  const { seconds, cpuSeconds, peakMb } = await measureUntil(process.execPath, args, {
    cwd: folder,
    env: { PONDER_TELEMETRY_DISABLED: "true" },
    done: async () => (await get("/ready").catch(() => undefined))?.ok,
    settle: async () => {
      events = await (await get("/count")).json();
    },
  });
  return { seconds, cpuSeconds, peakMb, events };
}
