import { hash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { beforeAll, expect, test } from "vitest";
import { Lake } from "../lib/lake/lake.ts";
import { Chain } from "./support/chain.ts";
import { folder, publishedFiles } from "./support/cli.ts";
import type { Node } from "./support/node.ts";
import { nodeOf, projectAt } from "./support/project.ts";

const DT = "2024-01-02";
const sound = projectAt(
  folder({
    "varve.yaml": "models: models\nchains: { batches: { from: 0, size: 5 } }",
    "models/labels.csv": "address,label\n0xab,one\n",
  }),
);
const keyOf = (table: string) => `${table}/chain_id=31339/dt=${DT}/000000000010.parquet`;
let node: Node;

beforeAll(async () => {
  node = await nodeOf(new Chain({ blocksPerDay: 10 }).mine(22));
  await sound.varve("backfill", "--rpc", node.url, "--blocks", "0:23");
});

function flipByte(path: string) {
  const bytes = readFileSync(path);
  bytes[bytes.length >> 2] ^= 1;
  writeFileSync(path, bytes);
}

/** Changes a file's rows and its record to match, as a faulty writer would have left them. */
async function forge({ lake: location }, table: string, replace: string) {
  const path = join(location, keyOf(table));
  const connection = await (await DuckDBInstance.create()).connect();
  await connection.run(
    `COPY (SELECT * REPLACE (${replace}) FROM read_parquet('${path}', hive_partitioning = false)) TO '${path}.new' (FORMAT parquet)`,
  );
  renameSync(`${path}.new`, path);
  const lake = await Lake.open(location, "write");
  await (await lake.chain(31339)).commit(DT, (current) => {
    const day = structuredClone(current);
    const { files, built } = day.partitions[table];
    files["000000000010.parquet"].sha256 = hash("sha256", readFileSync(path));
    if (!table.startsWith("raw_")) built.checksum = "forged";
    return day;
  });
  await lake.close();
}

async function expectFindings(project, flags: string[], ...texts: string[]) {
  const { code, stdout, stderr } = await project.attempt("verify", ...flags);
  expect(code, stderr).toBe(1);
  for (const text of texts) expect(stdout).toContain(text);
  expect(stdout.trim().split("\n")).toHaveLength(texts.length);
  expect(stderr).toContain("varve verify --repair");
}

/** Resolves to the number of blocks that the repair fetched. */
async function expectRepair(project, ...flags: string[]) {
  node.calls = {};
  const { code, stdout, stderr } = await project.attempt("verify", "--repair", "--rpc", node.url, ...flags);
  expect(code, stdout + stderr).toBe(0);
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(sound.lake));
  return node.calls.eth_getBlockReceipts ?? 0;
}

test("a sound lake passes, a rebuild agrees, and neither changes it", async () => {
  const before = publishedFiles(sound.lake);
  expect((await sound.varve("verify", "--rebuild")).stdout).toMatch(/3 dates checked.*so does a rebuild/);
  expect(publishedFiles(sound.lake)).toEqual(before);
});

test("damaged, missing and stray derived files are found, and mended with no RPC call", async () => {
  const project = sound.copy();
  const path = (table: string) => join(project.lake, keyOf(table));
  flipByte(path("decoded_transfers"));
  rmSync(path("curated_daily_addresses"));
  cpSync(path("raw_logs"), `${path("raw_logs")}.bak`);
  const open = readdirSync(join(project.lake, "_open"), { recursive: true }).find((name) =>
    /decoded_transaction_fees/.test(name),
  );
  flipByte(join(project.lake, "_open", open));
  flipByte(join(project.lake, "_meta/seeds", readdirSync(join(project.lake, "_meta/seeds"))[0]));
  await expectFindings(
    project,
    [],
    `${keyOf("decoded_transfers")} does not match`,
    `${keyOf("curated_daily_addresses")} is missing`,
    ".bak is not in the manifest",
    `${open} does not match`,
    "the data file labels",
  );
  await expectRepair(project);
  expect(node.calls).toEqual({});
  await project.varve("verify");
});

test("a damaged raw file is fetched again, and only its part", async () => {
  const project = sound.copy();
  flipByte(join(project.lake, keyOf("raw_logs")));
  rmSync(join(project.lake, keyOf("curated_daily_metrics")));
  await project.varve("verify", "--dates", "2024-01-01");
  await expectFindings(project, [], `${keyOf("raw_logs")} does not match`, "is missing");
  expect(await expectRepair(project)).toBeLessThanOrEqual(5);
});

test("altered raw rows under a good checksum fail their roots", async () => {
  const project = sound.copy();
  await forge(project, "raw_logs", "data || '00' AS data");
  await expectFindings(project, [], "fails its proof");
  await expectRepair(project);
});

test("wrong curated totals are caught by a direct count", async () => {
  const project = sound.copy();
  await forge(project, "curated_daily_active", "active_addresses + 1 AS active_addresses");
  await forge(project, "curated_daily_metrics", "fees + 1 AS fees");
  await expectFindings(project, [], `curated_daily_active on ${DT}`, `curated_daily_metrics on ${DT}`);
  await expectRepair(project);
});

test("--rebuild catches wrong decoded rows that no total covers", async () => {
  const project = sound.copy();
  await forge(project, "decoded_transfers", "'1' AS amount");
  await expectFindings(project, ["--rebuild"], `decoded_transfers on ${DT} has another checksum`);
  await expectRepair(project, "--rebuild");
});

test("a hole names the backfill that fills it", async () => {
  const project = projectAt(folder());
  for (const blocks of ["0:3", "6:8"]) await project.varve("backfill", "--rpc", node.url, "--blocks", blocks);
  expect(await project.attempt("verify")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("varve backfill --blocks 3:6"),
  });
});

test("what macOS leaves in a lake is passed over", async () => {
  const project = sound.copy();
  for (const entry of readdirSync(project.lake, { recursive: true, withFileTypes: true }))
    for (const name of [`._${entry.name}`, ".DS_Store"]) writeFileSync(join(entry.parentPath, name), "\0\x05\x16\x07");
  project.write("models/._labels.csv", "\0\x05\x16\x07");
  for (const command of [["status", "--check"], ["verify", "--rebuild"], ["build"], ["catalog", "--for", "duckdb"]])
    await project.varve(...command);
  await project.varve("rewind", "--to-block", 12, "--yes");
  expect(await project.ask("SELECT count(*) AS n FROM raw_blocks")).toEqual([{ n: 13 }]);
  await project.varve("backfill", "--rpc", node.url, "--blocks", "0:23");
  await project.varve("verify");
});

test("an error prints the chain's text with no escape sequences", async () => {
  const { code, stderr } = await sound.attempt("query", "SELECT (chr(27) || '[2J')::INT");
  expect([code, stderr.includes("\x1b"), stderr.includes("\\u001b[2J")]).toEqual([1, false, true]);
});
