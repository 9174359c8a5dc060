import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { formatEther } from "ethers";
import { chromium } from "playwright-core";
import { beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../lib/local/machine.ts";
import { Chain, TRANSFER } from "./support/chain.ts";
import { atEnd, attempt, folder, kafkaFlags, ROOT, start, until, varve } from "./support/cli.ts";
import { CHROMIUM, describeWith } from "./support/needs.ts";
import { serve } from "./support/node.ts";
import { projectAt } from "./support/project.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
// Five blocks a date from 30 January: four whole dates in two months, and block 20 on an open one.
const chain = new Chain({ start: "2024-01-30", blocksPerDay: 5, transactions: 2 }).mine(20).finalize();
const token = chain.tokens[0]!;
const cwd = folder({
  "varve.yaml": `models: ./models\nchains: [{ contracts: { coin: { address: "${token}" } } }]`,
  "models/curated_mine.sql": `-- ${MARKUP}\n--\n-- inputs: raw_blocks\n-- key: dt\nSELECT count(*) AS n FROM raw_blocks`,
});

async function nodeOf(served: Chain) {
  const node = await serve(served);
  atEnd(() => node.close());
  return node;
}

async function open(args: (string | number)[], directory = folder()) {
  const running = start([...args, "--port", 0], { cwd: directory });
  await running.says(/console is at/);
  const url = /console is at (http:[\w.:/]+)/.exec(running.stdout + running.stderr)![1]!;
  const text = async (path: string) => (await fetch(url + path)).text();
  const json = async (path: string) => JSON.parse(await text(path));
  const shows = (line: string) => until(async () => (await text("metrics")).includes(`${line}\n`));
  return { running, url, text, json, shows };
}

/** A period's figures, from the receipts of the blocks in it. */
function expected(periods: [from: number, to: number][], contract?: string) {
  const known = new Set<string>();
  return periods.map(([from, to]) => {
    const isOwn = (log: { address: string }) => !contract || log.address === contract;
    const all = chain.blocks.slice(from, to).flatMap(({ receipts }) => receipts);
    const receipts = all.filter(({ logs }) => !contract || logs.some(isOwn));
    const transfers = receipts.flatMap(({ logs }) => logs).filter((log) => isOwn(log) && log.topics[0] === TRANSFER);
    const active = new Set<string>(transfers.flatMap(({ topics }) => topics.slice(1)));
    const returning = [...active].filter((address) => known.has(address)).length;
    for (const address of active) known.add(address);
    let fees = 0n;
    for (const { gasUsed, effectiveGasPrice, blobGasUsed = 0, blobGasPrice = 0 } of receipts)
      fees += BigInt(gasUsed) * BigInt(effectiveGasPrice) + BigInt(blobGasUsed) * BigInt(blobGasPrice);
    return { active: active.size, new: active.size - returning, returning, fees: String(fees) };
  });
}
const DAYS = [0, 5, 10, 15].map((from): [number, number] => [from, from + 5]);
const MONTHS = [0, 10].map((from): [number, number] => [from, from + 10]);

const node = await nodeOf(chain);
let site: Awaited<ReturnType<typeof open>>;
beforeAll(async () => {
  await varve(["backfill", "--rpc", node.url, "--blocks", "0:", "--workers", 1], { cwd });
  site = await open(["console", "--rpc", `${node.url}/v2/hunter2key`], cwd);
  await site.shows('varve_head_height{chain="31339"} 20');
});

describe("the server", () => {
  test("is read-only, on loopback, under a strict policy", async () => {
    expect(site.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/$/);
    const head = await fetch(site.url, { method: "HEAD" });
    expect(head.headers.get("content-security-policy")).toContain("default-src 'none'");
    expect((await fetch(`${site.url}api/status`, { method: "POST" })).status).toBe(405);
    expect((await fetch(`${site.url}package.json`)).status).toBe(404);
    const statusFor = (host: string) =>
      new Promise((resolve) => get(site.url, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)));
    expect([await statusFor("example.test"), await statusFor("localhost:1234")]).toEqual([403, 200]);
  });

  test("says that a port is in use", async () => {
    const { code, stderr } = await attempt(["console", "--port", new URL(site.url).port], { cwd });
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/is in use.*--port/) });
  });

  test("shares one report among many scrapes, and shows no key", async () => {
    const before = node.calls.eth_getBlockByNumber!;
    const bodies = await Promise.all(
      Array.from({ length: 20 }, (_, at) => site.text(at % 2 ? "metrics" : "api/status")),
    );
    expect(node.calls.eth_getBlockByNumber! - before).toBeLessThan(10);
    expect(bodies.join()).not.toContain("hunter2");
  });

  test("has every metric that the alert rules name, and the docs have every metric and alarm", async () => {
    const [rules, docs] = ["examples/alerts.yml", "docs/operations.md"].map((at) =>
      readFileSync(join(ROOT, at), "utf8"),
    );
    const served = (await site.text("metrics")).match(/(?<=# TYPE )\w+/g)!;
    expect(served).toEqual(expect.arrayContaining(rules!.match(/varve_\w+/g)!));
    for (const name of [...served, ...rules!.match(/(?<=alert: )\w+/g)!]) expect(docs).toContain(`\`${name}\``);
  });

  test("counts addresses and fees as the receipts do", async () => {
    const series = (rest: string) => site.json(`api/activity?chain=31339&${rest}`);
    expect(await series("period=day")).toMatchObject(expected(DAYS));
    expect(await series("period=month")).toMatchObject(expected(MONTHS).map((row) => ({ ...row, is_complete: false })));
    expect(await series("contract=coin")).toMatchObject(expected(DAYS, token));
    expect(await series(`contract=0x${token.slice(2).toUpperCase()}`)).toMatchObject(expected(DAYS, token));
    for (const wrong of ["contract=o'brien", "period=week"]) expect(await series(wrong)).toHaveProperty("error");
  });

  test("has every date in its calendar, the open one too", async () => {
    const { months, dates, datasets } = await site.json("api/calendar?chain=31339");
    expect(months.map(({ month }) => month)).toEqual(["2024-01", "2024-02"]);
    expect(dates).toEqual(["2024-02-01", "2024-02-02", "2024-02-03"]);
    expect(datasets).toContainEqual({ name: "raw_logs", statuses: ["done", "done", "open"] });
    expect((await site.json("api/calendar?chain=31339&month=2024-01")).dates).toEqual(["2024-01-30", "2024-01-31"]);
  });

  test("gives a partition's span, files and lineage", async () => {
    const partition = (dataset: string) => site.json(`api/partition?chain=31339&dt=2024-01-31&dataset=${dataset}`);
    const blocks = await partition("raw_blocks");
    expect(blocks).toMatchObject({ from_block: 5, to_block: 9, row_count: 5, status: "done" });
    const bytes = readFileSync(join(cwd, "warehouse", blocks.files[0].key));
    expect(blocks.files[0].sha256).toBe(createHash("sha256").update(bytes).digest("hex"));
    expect(blocks.dependants).toContainEqual(expect.objectContaining({ dataset: "curated_mine" }));
    expect((await partition("curated_mine")).inputs).toMatchObject([
      { dataset: "raw_blocks", checksum: blocks.checksum },
    ]);
  });
});

test("beside a stream it shows reorgs and a failed stage, while another chain's node is down", async () => {
  const [live, steady] = [new Chain({ chainId: 7001 }).mine(6), new Chain({ chainId: 7002 }).mine(2)];
  live.finalized = 2;
  const urls = [(await nodeOf(live)).url, (await nodeOf(steady)).url];
  const down = await nodeOf(new Chain({ chainId: 7003 }));
  down.intercept = () => true;
  const chains = [...urls.map((rpc, at) => ({ id: 7001 + at, rpc })), { rpc: down.url }];
  const { json, text, shows, url } = await open(
    ["run", "--poll", 20],
    folder({ "varve.yaml": JSON.stringify({ chains }) }),
  );
  await shows('varve_head_height{chain="7001"} 6');
  await shows('varve_report_ok{chain="unknown"} 0');
  live.finalized = 3;
  // Blocks are emitted in order, so this also waits until the follower holds the ones to retract.
  await shows('varve_safe_height{chain="7001"} 3');
  const [displaced] = live.reorg(2, 3);
  await shows('varve_retracted_blocks_total{chain="7001"} 2');
  expect((await json("api/status")).chains[0].reorgs).toMatchObject([
    { number: 5, depth: 2, hash: displaced!.block.hash },
  ]);
  expect(await text("metrics")).toMatch(
    /varve_rpc_requests_total\{chain="7001",endpoint="[\d.:]+",outcome="ok"\} [1-9]/,
  );
  expect((await json("healthz")).status).toBe("ok");

  live.reorg(6, 8);
  await until(async () => (await fetch(`${url}healthz`)).status === 503);
  expect((await json("healthz")).stages).toContainEqual({ chain_id: 7001, stage: "stream", state: "failed" });
});

describeWith(["kafka"], "beside Kafka", () => {
  test("it shows another process's reorgs, and the lag of a gate that is not running", async () => {
    const live = new Chain().mine(5);
    const flags = kafkaFlags();
    start(["follow", "--rpc", (await nodeOf(live)).url, "--poll", 20, ...flags], { cwd: folder() });
    const { json, text, shows } = await open(["console", "--chain", 31339, ...flags]);
    await shows('varve_head_height{chain="31339"} 5');
    const [displaced] = live.reorg(3, 4);
    await shows('varve_reorg_depth_blocks{chain="31339"} 3');
    expect((await json("api/status")).chains[0].reorgs).toMatchObject([{ number: 3, hash: displaced!.block.hash }]);
    expect(await text("metrics")).toMatch(/varve_consumer_lag_records\{chain="31339",group="gate"\} [1-9]/);
    expect(await text("metrics")).toMatch(/varve_retention_headroom_seconds\{chain="31339",group="gate"\} 60\d{4}\n/);
  });
});

describeWith(["chromium"], "the page", () => {
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    browser = await chromium.launch({ executablePath: CHROMIUM, args: [...args, "--no-first-run", "--disable-sync"] });
    atEnd(() => browser.close());
  });

  test("shows the lake, by pointer and by keyboard, with nothing from outside", async () => {
    const page = await browser.newPage();
    const faults: string[] = [];
    page.on("pageerror", ({ message }) => faults.push(message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(site.url) || faults.push(request.url()));
    const sees = (selector: string, hasText: string) => page.locator(selector, { hasText }).first().waitFor();
    await page.goto(site.url);
    await sees('[data-step="lake"]', "level with safe");
    await sees("output", formatEther(expected(DAYS)[3]!.fees));
    await page.getByLabel("Period").selectOption("month");
    await page.getByLabel("Contract", { exact: true }).fill("coin");
    await page.keyboard.press("Enter");
    await sees("output", formatEther(expected(MONTHS, token)[1]!.fees));

    await page.getByLabel("raw_blocks 2024-02-01: done").click();
    await sees("#partition", "blocks 10 to 14");
    await page.keyboard.press("ArrowLeft");
    await sees("#partition", "blocks 5 to 9");
    await page.locator("#partition").getByRole("button", { name: "curated_mine" }).click();
    await sees("#partition", MARKUP);

    await page.setViewportSize({ width: 360, height: 740 });
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
    expect(faults).toEqual([]);
  });

  test("names a scoped lake's figures, leaves a gap empty, and says when the project has changed", async () => {
    const project = (more = "") =>
      `chains: [{ scope: contracts, contracts: { coin: { address: "${token}"${more} } } }]`;
    const { cwd: directory, varve, write } = projectAt(folder({ "varve.yaml": project() }));
    for (const blocks of ["0:5", "10:20"]) await varve("backfill", "--rpc", node.url, "--blocks", blocks);
    write("varve.yaml", project(", decimals: 6"));
    const page = await browser.newPage();
    await page.goto((await open(["console"], directory)).url);
    await page.getByText("Fees, this lake's contracts").waitFor();
    await page.getByText("nobody can say who is new").first().waitFor();
    expect(await page.getByText("whole chain").count()).toBe(0);
    await page.getByText("not built with this project's contract coin").waitFor();
    await varve("build");
    await page.getByText("not built with this project's").waitFor({ state: "detached" });
  });

  test("follows a lake from empty to two chains, and says when a service or varve itself is away", async () => {
    const away = `postgres://127.0.0.1:${await freePort()}/varve`;
    const [page, directory] = [await browser.newPage(), folder()];
    const { url, running } = await open(["console", "--db", away], directory);
    await page.goto(url);
    await page.getByText("holds no data yet").waitFor();
    await varve(["backfill", "--rpc", node.url, "--blocks", "0:2", "--workers", 1], { cwd: directory });
    await page.locator('[data-step="served"]', { hasText: "unreachable" }).waitFor();
    await page.getByText("Charts appear once").waitFor();
    const second = await nodeOf(new Chain({ chainId: 40_000 }).mine(7).finalize());
    await varve(["backfill", "--rpc", second.url, "--blocks", "0:", "--workers", 1], { cwd: directory });
    await page.getByRole("link", { name: "chain 40000" }).click();
    await page.locator('[data-step="lake"] strong', { hasText: /^7$/ }).waitFor();
    expect(await running.kill("SIGTERM")).toBe(0);
    await page.getByText("varve does not answer").waitFor();
  });
});
