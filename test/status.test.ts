import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { freePort } from "../lib/local/machine.ts";
import { Chain } from "./support/chain.ts";
import { atEnd, attempt, folder, statusOf, varve } from "./support/cli.ts";
import { serve } from "./support/node.ts";

// Ten blocks a date, so blocks 0 to 39 are four whole dates, and block 40 opens a fifth.
const node = await serve(new Chain({ blocksPerDay: 10, transactions: 1 }).mine(40).finalize());
atEnd(() => node.close());
const rpc = ["--rpc", node.url];
const whole = folder();
const backfill = (lake: string, blocks: string, ...more: string[]) =>
  varve(["backfill", "--lake", lake, ...rpc, "--blocks", blocks, "--workers", 1, ...more]);

/** Runs the command of each finding as it is printed, and expects that none is left. */
async function mend(lake: string, findings: { command: string }[], cwd?: string) {
  for (const { command } of findings) await varve([...command.split(" ").slice(1), "--lake", lake, ...rpc], { cwd });
  expect(await statusOf(lake, [...rpc, "--check"])).toMatchObject({ findings: [], lake_complete: true });
}

beforeAll(() => backfill(whole, "0:"));

test("an empty lake is a wrong --lake, unless a node is there to fill it", async () => {
  const alone = await attempt(["status", "--lake", folder()]);
  expect(alone).toMatchObject({ code: 2, stderr: expect.stringContaining("holds no data") });
  const checked = await attempt(["status", "--lake", folder(), ...rpc, "--check"]);
  expect(checked).toMatchObject({ code: 1, stdout: expect.stringMatching(/lake +empty/) });
});

test("a whole lake passes the check", async () => {
  const { stdout } = await varve(["status", "--lake", whole, ...rpc, "--check"]);
  expect(stdout).toContain("40  2024-01-05 00:00:00  0 blocks behind safe");
  expect(stdout).toContain("4 published; open: 2024-01-05; missing: none");
  expect(stdout).toContain("lake_complete: yes");
});

test("a late start, a gap, pending work and a lag are each mended by the command that is named", async () => {
  const lake = folder();
  await backfill(lake, "5:20", "--raw-only");
  await backfill(lake, "30:35", "--raw-only");
  const { code, stdout } = await attempt(["status", "--lake", lake, ...rpc, "--json", "--check"]);
  const { findings, missing_dates, lake_lag } = JSON.parse(stdout).chains[0];
  expect({ code, lake_lag }).toEqual({ code: 1, lake_lag: 6 });
  expect(missing_dates).toContain("2024-01-03");
  expect(findings.filter(({ text }) => /balance/i.test(text))).toHaveLength(2);
  expect(findings.filter(({ text }) => !/balance/i.test(text))).toMatchObject([
    { level: "note", command: "varve backfill --blocks 0:5" },
    { level: "note", command: "varve backfill --dates 2024-01-01:2024-01-02" },
    { level: "problem", command: "varve backfill --blocks 20:30" },
    { level: "problem", command: "varve build" },
    { level: "note", command: "varve backfill --blocks 35:" },
  ]);
  await mend(
    lake,
    findings.filter(({ command }) => command),
  );
});

test("a failed model is shown with its error, and mended together with what waits for it", async () => {
  const model = (limit: number) =>
    `-- Blocks.\n--\n-- inputs: raw_blocks\n-- key: dt\n-- audit few: SELECT * FROM curated_mine WHERE blocks > ${limit}\n` +
    "SELECT count(*) AS blocks FROM raw_blocks";
  const cwd = folder({
    "varve.yaml": "models: ./models",
    "models/curated_mine.sql": model(1),
    "models/curated_next.sql": "-- Again.\n--\n-- inputs: curated_mine\n-- key: dt\nSELECT blocks FROM curated_mine",
  });
  const lake = join(cwd, "lake");
  cpSync(whole, lake, { recursive: true });
  await attempt(["build", "--lake", lake], { cwd });
  const { findings, partitions } = await statusOf(lake);
  expect(partitions).toMatchObject({ failed: 4, pending: 4 });
  expect(findings).toMatchObject([{ level: "problem", text: expect.stringMatching(/curated_mine failed.*few/) }]);
  writeFileSync(join(cwd, "models/curated_mine.sql"), model(10));
  await mend(lake, findings, cwd);
});

test("a node, a broker and a database that are away are three problems, with no secret in them", async () => {
  const away = `127.0.0.1:${await freePort()}`;
  const { code, stdout, stderr } = await attempt([
    ...["status", "--lake", whole, "--json", "--check", "--rpc", `http://${away}/v2/hunter2key`],
    ...["--kafka", away, "--registry", `http://${away}`, "--db", `postgres://varve:hunter2pass@${away}/varve`],
  ]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: "varve: 3 problems to mend.\n" });
  expect(stdout).not.toContain("hunter2");
  expect(JSON.parse(stdout).chains[0]).toMatchObject({
    lake_height: 40,
    head_height: null,
    reachable: { node: false, kafka: false, database: false },
  });
});

test("a node of another chain is a problem, and its heights are not shown", async () => {
  const other = await serve(new Chain({ chainId: 5 }).mine(3).finalize());
  atEnd(() => other.close());
  const { head_height, findings } = await statusOf(whole, ["--rpc", other.url]);
  expect(head_height).toBeNull();
  expect(findings).toMatchObject([{ level: "problem", text: expect.stringContaining("chain 5") }]);
});
