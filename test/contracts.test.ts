// Contracts that are quiet, removed and added again.
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { Children } from "../lib/lake/children.ts";
import { Coverage, revised } from "../lib/lake/coverage.ts";
import { defaultSettings } from "../lib/lake/settings.ts";
import { publishedFiles, statusOf } from "./support/cli.ts";
import { describeWith, freshDatabase } from "./support/needs.ts";
import { nodeOf } from "./support/project.ts";
import { ALL_QUESTIONS, OTHER, protocolChain, protocolProject, protocolYaml } from "./support/protocol.ts";
import { sql } from "./support/sql.ts";

const WITHOUT_OTHER = ["token", "quiet", "pool"];
const [four, three] = [protocolProject("contracts"), protocolProject("contracts", WITHOUT_OTHER)];
let node: Awaited<ReturnType<typeof nodeOf>>;
const fill = (project, ...more) => project.varve("backfill", "--rpc", node.url, "--blocks", "0:22", ...more);

beforeAll(async () => {
  node = await nodeOf(protocolChain().mine(22));
  await Promise.all([four, three].map((project) => fill(project)));
});

const TOKEN_DATES =
  "SELECT status, row_count FROM warehouse_manifest WHERE dataset = 'decoded_token_transfer' ORDER BY dt";
/** The token logs in blocks 1, 9 and 17. */
const TOKEN_ROWS = [1, 0, 1, 0, 1].map((row_count) => ({ status: "done", row_count }));

test("a table with no rows on a date has a manifest row and no file", async () => {
  expect(await four.ask(TOKEN_DATES)).toEqual(TOKEN_ROWS);
  const counts = `SELECT min(num_rows) AS least FROM parquet_file_metadata('${four.lake}/[a-z]*/**/*.parquet')`;
  expect(await four.ask(counts)).toEqual([{ least: 1 }]);
  const [{ rows, tables }] = await four.ask(
    "SELECT count(*) AS rows, count(DISTINCT dataset) AS tables FROM warehouse_manifest",
  );
  expect([rows, (await statusOf(four.lake)).partitions.done]).toEqual([5 * tables, 5 * tables]);
  expect(await four.ask("SHOW TABLES")).toEqual(
    await four.ask("SELECT table_name AS name FROM information_schema.tables ORDER BY 1"),
  );
});

test("a removed contract needs no node, and varve build leaves the bytes of a lake that never had it", async () => {
  const project = four.copy();
  project.write("varve.yaml", protocolYaml("contracts", WITHOUT_OTHER));
  node.calls = {};
  await project.varve("build");
  expect(node.calls).toEqual({});
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(three.lake));
  expect(await project.ask(ALL_QUESTIONS)).toEqual(await three.ask(ALL_QUESTIONS));
  await project.varve("status", "--check");
  await project.varve("verify", "--rebuild");

  project.write("varve.yaml", protocolYaml("contracts"));
  await project.varve("build");
  expect((await statusOf(project.lake)).partitions.done).toBe(0);
  await fill(project);
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(four.lake));
});

test("until varve build has run, a removed contract's rows stay, and adding it again fetches no block", async () => {
  const project = four.copy();
  project.write("varve.yaml", protocolYaml("contracts", WITHOUT_OTHER));
  node.calls = {};
  await fill(project);
  expect((await statusOf(project.lake)).findings).toContainEqual(
    expect.objectContaining({ text: expect.stringContaining("removed contracts"), command: "varve build" }),
  );
  expect(await project.ask(`SELECT count(*) AS n FROM raw_logs WHERE address = '${OTHER}'`)).toEqual([{ n: 7 }]);
  project.write("varve.yaml", protocolYaml("contracts"));
  await fill(project);
  expect(node.calls.eth_getBlockReceipts).toBeUndefined();
  expect(publishedFiles(project.lake)).toEqual(publishedFiles(four.lake));
});

describeWith(["postgres"], "the manifest in Postgres", () => {
  test("has the rows of quiet tables, loses those of a removed contract, and writes no row twice", async () => {
    const [project, db] = [four.copy(), await freshDatabase()];
    await project.varve("build", "--db", db);
    expect(await sql(db, TOKEN_DATES.replace("row_count", "row_count::int"))).toEqual(TOKEN_ROWS);
    const versions = "SELECT xmin::text, dataset, dt FROM warehouse_manifest ORDER BY 2, 3";
    const before = await sql(db, versions);
    await project.varve("build", "--db", db);
    expect(await sql(db, versions)).toEqual(before);

    project.write("varve.yaml", protocolYaml("contracts", WITHOUT_OTHER));
    await project.varve("build", "--db", db);
    const all =
      'SELECT dataset, dt::text AS dt, checksum, status FROM warehouse_manifest ORDER BY dataset COLLATE "C", 2';
    expect(await sql(db, all)).toEqual(await three.ask(all));
  });
});

test("a piece covers exactly the contracts that were listed when it was made", () => {
  const contracts = [1, 2, 3, 4].map((at) => ({ name: `c${at}`, addresses: [`0x${at}`], fromBlock: 0, abis: [] }));
  const check = (lists: (typeof contracts)[]) => {
    let settings = defaultSettings(1);
    const pieces = lists.map((listed) => {
      settings = { ...settings, contracts: listed, ...revised(settings, listed) };
      return { listed, holds: new Coverage(settings, new Children()).present(9) };
    });
    const coverage = new Coverage(settings, new Children());
    for (const { listed, holds } of pieces) {
      expect([...coverage.lacking(holds, 9)]).toEqual(settings.contracts.filter((each) => !listed.includes(each)));
      expect(coverage.hasRemoved(holds)).toBe(listed.some((each) => !settings.contracts.includes(each)));
    }
  };
  fc.assert(fc.property(fc.array(fc.subarray(contracts), { minLength: 1, maxLength: 8 }), check), { seed: 13 });
});
