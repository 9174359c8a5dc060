// What a lake remembers from one command must not mislead the next.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Lake } from "../lib/lake/lake.ts";
import { place } from "../lib/lake/place.ts";
import { Chain } from "./support/chain.ts";
import { folder, publishedFiles, ROOT, start, statusOf } from "./support/cli.ts";
import { answer, tracesOf } from "./support/node.ts";
import { nodeOf, projectAt } from "./support/project.ts";

const it = test.concurrent;

const pause = vi.hoisted(() => ({ once: undefined }));
vi.mock("node:fs", async (original) => {
  const real = await original();
  function renameSync(from: string, to: string) {
    const { once } = pause;
    pause.once = undefined;
    once?.();
    real.renameSync(from, to);
  }
  return { ...real, renameSync };
});

it("a --from that led to no block yields to the corrected command", async () => {
  const [project, node] = [projectAt(folder()), await nodeOf(new Chain().mine(5))];
  const mistaken = start(["run", "--rpc", node.url, "--from", 999_999_999], { cwd: project.cwd });
  await mistaken.says(/following from/);
  await mistaken.kill("SIGTERM");
  const plain = project.copy();
  await project.varve("run", "--rpc", node.url, "--from", 2, "--until", 5);
  await plain.varve("run", "--rpc", node.url, "--until", 5);
  expect([(await statusOf(project.lake)).spans, (await statusOf(plain.lake)).spans]).toEqual([
    [{ from: 2, to: 5 }],
    [{ from: 5, to: 5 }],
  ]);
});

it("a weaker finality holds for the command that gives it, and for no later one", async () => {
  const [project, node] = [projectAt(folder()), await nodeOf(new Chain().mine(5))];
  node.chain.mine(4);
  await project.varve("backfill", "--rpc", node.url, "--blocks", "0:3", "--finality", 0);
  await project.varve("backfill", "--rpc", node.url, "--blocks", ":");
  expect((await statusOf(project.lake)).lake_height).toBe(5);
});

it("traces that are switched off within a date leave the bytes of a lake that never had them", async () => {
  const chain = new Chain({ seed: 3, blocksPerDay: 12, transactions: 8 }).mine(12);
  const node = await nodeOf(chain);
  node.intercept = (body, response) => {
    const calls = [body].flat();
    if (!calls.some(({ method }) => method === "trace_block")) return false;
    const resultOf = (call) =>
      call.method === "trace_block" ? tracesOf(chain.blocks[Number(call.params[0])]) : answer(chain, call);
    const replies = calls.map((call) => ({ id: call.id, result: resultOf(call) }));
    return Boolean(response.end(JSON.stringify(Array.isArray(body) ? replies : replies[0])));
  };
  const yaml = (traces: boolean) => `chains: { traces: ${traces}, batches: { from: 0, size: 5 } }`;
  const [switched, never] = [true, false].map((traces) => projectAt(folder({ "varve.yaml": yaml(traces) })));
  await switched.varve("backfill", "--rpc", node.url, "--blocks", "0:8");
  switched.write("varve.yaml", yaml(false));
  for (const project of [switched, never]) await project.varve("backfill", "--rpc", node.url, "--blocks", "0:12");
  const created = chain.blocks
    .slice(0, 8)
    .flatMap(({ receipts }) => receipts)
    .filter((each) => each.contractAddress && each.status === "0x1");
  expect(created.length).toBeGreaterThan(1);
  expect(
    await switched.ask(
      "SELECT contract FROM decoded_contract_creations WHERE block_number < 8 ORDER BY block_number, transaction_index",
    ),
  ).toEqual(created.map(({ contractAddress }) => ({ contract: contractAddress })));
  expect(publishedFiles(switched.lake)).toEqual(publishedFiles(never.lake));
});

it("a rewind into overlapping slices records each one's own end", async () => {
  const [project, node] = [projectAt(folder()), await nodeOf(new Chain().mine(12))];
  await project.varve("backfill", "--rpc", node.url, "--blocks", "1:11");
  // A newer slice of blocks 4 to 6 lies over it, as a replay or a second writer leaves one.
  const other = projectAt(folder());
  await other.varve("backfill", "--rpc", node.url, "--blocks", "4:7");
  const [lake, source] = await Promise.all([project, other].map(({ lake }) => Lake.open(lake, "write")));
  const [slice] = structuredClone((await source.chain(31339)).days[0].slices);
  for (const file of Object.values(slice.files)) file.key &&= join(other.lake, file.key);
  await (await lake.chain(31339)).commit("2024-01-01", (day) => ({ ...day, slices: [...day.slices, slice] }));
  await project.varve("rewind", "--to-block", 8, "--yes");
  for (const { to, hash } of (await lake.chain(31339)).days[0].slices)
    expect(hash).toBe(node.chain.blocks[to].block.hash);
  await Promise.all([lake.close(), source.close()]);
  await project.varve("verify");
  expect(await project.ask("SELECT count(*) AS n FROM raw_blocks")).toEqual([{ n: 8 }]);
});

test("a writer that sleeps between linking and renaming cannot overwrite a rebuilt file", async () => {
  const model = (value: number) => `-- inputs: raw_blocks\n-- key: dt\nSELECT ${value} AS value`;
  const project = projectAt(folder({ "varve.yaml": "models: models", "models/own.sql": model(1) }));
  await project.varve(
    "backfill",
    "--rpc",
    (await nodeOf(new Chain({ blocksPerDay: 2 }).mine(2))).url,
    "--blocks",
    "0:2",
  );
  const opened = await Lake.open(project.lake, "write");
  const lake = await opened.chain(31339);
  // The first half of a publication of the same rows.
  const copy = join(folder(), "copy.parquet");
  const day = await lake.commit("2024-01-01", (current) => {
    const next = { ...structuredClone(current), placing: ["own"] };
    const [file] = Object.values(next.partitions.own.files);
    writeFileSync(copy, readFileSync(join(project.lake, file.key)));
    file.key = copy;
    return next;
  });
  project.write("models/own.sql", model(2));
  // While it sleeps, another writer finishes that publication and makes the next.
  pause.once = () =>
    execFileSync(process.execPath, [join(ROOT, "cli/varve.cjs"), "build"], { cwd: project.cwd, stdio: "ignore" });
  await expect(place(lake, day)).rejects.toThrow(/ENOENT/);
  await opened.close();
  expect(await project.ask("SELECT value FROM own")).toEqual([{ value: 2 }]);
  await project.varve("verify");
});
