// The replay node runs in a process of its own, so that serving it is not counted against any tool.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { owned } from "./cleanup.mjs";

const FOLDER = new URL("../../../shared/replay/", import.meta.url);
const REPLAY = fileURLToPath(new URL("replay.mjs", FOLDER));
const PORTS = fileURLToPath(new URL("replay-ports.mjs", import.meta.url));

async function launch(script, args) {
  if (!existsSync(REPLAY)) {
    throw new Error(
      "The replay node is not at ../shared/replay, beside this checkout. " +
        "To measure a backfill on a node of your own, pass --rpc URL --blocks A:B.",
    );
  }
  const child = owned(spawn(process.execPath, [script, ...args.map(String)], { stdio: ["ignore", "pipe", "inherit"] }));
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill();
    await exited;
  };
  for await (const line of createInterface(child.stdout)) return { urls: line.split(" "), stop };
  throw new Error("The replay node exited before it was ready.");
}

function clientOf(url, stop) {
  async function call(method, ...params) {
    // A kept connection would be closed by the node during a long run, and fail the next call.
    const headers = { "content-type": "application/json", connection: "close" };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const { result, error } = await (await fetch(url, { method: "POST", headers, body })).json();
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }
  return {
    url,
    call,
    stop,
    /** Running totals: `{ requests, throttled, bytes, calls: { [method]: count }, head, finalized, … }`. */
    async stats() {
      const stats = await call("replay_stats");
      // The node counts these look-ups of the harness among its calls.
      const calls = Object.entries(stats.calls).filter(([method]) => !method.startsWith("replay_"));
      return { ...stats, calls: Object.fromEntries(calls) };
    },
    /** What a right warehouse holds, one entry per date: `truth()`, or `truth(from, to)` with the end excluded. */
    truth: (...range) => call("replay_truth", ...range),
  };
}

/** Starts the node with its own flags: `startReplay(["--blocks", 300, "--latency", 50])`. */
export async function startReplay(args = []) {
  const { urls, stop } = await launch(REPLAY, args);
  return clientOf(urls[0], stop);
}

/**
 * Generates a chain once and serves it as several providers: `startReplays({ blocks: 300 }, [{}, { latency: 50 }])`.
 * They share a process, so stopping one stops all.
 */
export async function startReplays(chain, providers) {
  const { urls, stop } = await launch(PORTS, [FOLDER, JSON.stringify({ chain, providers })]);
  return urls.map((url) => clientOf(url, stop));
}
