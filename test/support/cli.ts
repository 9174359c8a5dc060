// The command line as users run it, and what tests ask of its results.
import { spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { afterAll, expect } from "vitest";
import { SHARED, services } from "./needs.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const cleanups: (() => unknown)[] = [];
afterAll(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** Runs when the test file has ended. */
export const atEnd = (cleanup: () => unknown) => cleanups.push(cleanup);

/** A new folder with the given files in it. */
export function folder(files: Record<string, string | Buffer> = {}) {
  const path = mkdtempSync(join(tmpdir(), "varve-test-"));
  atEnd(() => rmSync(path, { recursive: true, force: true, maxRetries: 3 }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  return path;
}

type Arguments = (string | number)[];
interface Options {
  cwd?: string;
  env?: Record<string, string | undefined>;
}

const home = folder();
const UNSET = { ETH_RPC_URL: "", VARVE_LAKE: "", VARVE_PREFIX: "", AWS_EC2_METADATA_DISABLED: "true" };

/** Starts any Node program. It is killed at the end if it still runs. */
export function startNode(script: string, args: Arguments, { cwd = home, env }: Options = {}) {
  const child = spawn(process.execPath, [script, ...args.map(String)], {
    cwd,
    env: { ...process.env, ...UNSET, ...env },
  });
  const running = {
    child,
    stdout: "",
    stderr: "",
    /** Null after a signal. */
    exited: once(child, "close").then(([code]) => code as number | null),
    kill: (signal: NodeJS.Signals = "SIGKILL") => child.kill(signal) && running.exited,
    says: (pattern: RegExp) =>
      until(
        () => pattern.test(running.stdout + running.stderr),
        () => running.stderr,
      ),
    /** Waits for the end, and expects status 0. */
    succeeds: async () => expect(await running.exited, running.stderr).toBe(0),
  };
  child.stdout.setEncoding("utf8").on("data", (text) => (running.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (running.stderr += text));
  atEnd(() => running.kill());
  return running;
}

export const start = (args: Arguments, options?: Options) => startNode(join(ROOT, "cli/varve.cjs"), args, options);

/** Runs varve to its end, whatever its status. */
export async function attempt(args: Arguments, options?: Options) {
  const running = start(args, options);
  return { code: await running.exited, stdout: running.stdout, stderr: running.stderr };
}

/** Runs varve, and expects status 0. */
export async function varve(args: Arguments, options?: Options) {
  const result = await attempt(args, options);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

export const ask = async (lake: string, sql: string, options?: Options) =>
  JSON.parse((await varve(["query", "--lake", lake, "--format", "json", sql], options)).stdout);

export const statusOf = async (lake: string, more: Arguments = [], options?: Options) =>
  JSON.parse((await varve(["status", "--lake", lake, "--json", ...more], options)).stdout).chains[0];

/** The SHA-256 of every file in the table folders, by path. */
export function publishedFiles(lake: string) {
  // Varve's own folders come and go under a live writer, so they are not entered.
  const tables = existsSync(lake) ? readdirSync(lake).filter((name) => /^[a-z]\w*$/.test(name)) : [];
  const published = tables
    .flatMap((table) =>
      readdirSync(join(lake, table), { recursive: true, encoding: "utf8" }).map((path) => join(table, path)),
    )
    .filter((path) => /dt=.*\//.test(path))
    .sort();
  return Object.fromEntries(
    published.map((path) => [
      path,
      createHash("sha256")
        .update(readFileSync(join(lake, path)))
        .digest("hex"),
    ]),
  );
}

/** Resolves to the first truthy result of `check`. */
export async function until<Value>(check: () => Value | Promise<Value>, explain = () => "", ms = 90_000) {
  for (const end = Date.now() + ms; Date.now() < end; await sleep(50)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Still waiting for ${check}\n${explain()}`);
}

/** The shared broker and registry, under a prefix of its own. */
export function kafkaFlags(prefix = `t${randomBytes(4).toString("hex")}`) {
  return Object.assign(["--kafka", services.kafka!, "--registry", services.registry!, "--prefix", prefix], { prefix });
}

/** The replaying node of `../shared`. */
export async function startReplay(...args: Arguments) {
  const running = startNode(join(SHARED, "replay/replay.mjs"), args);
  const url = String((await once(createInterface(running.child.stdout), "line"))[0]);
  async function call(method: string, ...params: unknown[]) {
    const response = await fetch(url, { method: "POST", body: JSON.stringify({ id: 1, method, params }) });
    return (await response.json()).result;
  }
  return { url, call, stop: running.kill };
}

/** What `replay_truth` gives, from a lake. */
export const truthOf = (lake: string, options?: Options) =>
  ask(
    lake,
    `SELECT dt, "fromBlock", "toBlock", blocks, transactions, logs, coalesce(fees, 0)::VARCHAR AS fees,
       coalesce(count, 0) AS "erc20Transfers", coalesce(amount::VARCHAR, '0') AS "erc20Amount"
     FROM (SELECT dt, min(block_number) "fromBlock", max(block_number) "toBlock", count(*) blocks FROM raw_blocks GROUP BY dt)
     LEFT JOIN (SELECT dt, count(block_hash) transactions FROM (SELECT DISTINCT dt FROM raw_blocks) LEFT JOIN raw_transactions USING (dt) GROUP BY dt) USING (dt)
     LEFT JOIN (SELECT dt, count(block_hash) logs FROM (SELECT DISTINCT dt FROM raw_blocks) LEFT JOIN raw_logs USING (dt) GROUP BY dt) USING (dt)
     LEFT JOIN (SELECT dt, sum(total_fee) fees FROM decoded_transaction_fees GROUP BY dt) USING (dt)
     LEFT JOIN (SELECT dt, count(*) count, sum(amount) amount FROM decoded_transfers WHERE standard = 'erc20' GROUP BY dt) USING (dt)
     ORDER BY dt`,
    options,
  );
