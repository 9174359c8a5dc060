import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { Chain } from "./support/chain.ts";
import {
  ask,
  atEnd,
  attempt,
  folder,
  publishedFiles,
  start,
  startReplay,
  truthOf,
  until,
  varve,
} from "./support/cli.ts";
import { corpusChains, corpusNames, corpusPath, recorded } from "./support/corpus.ts";
import { describeWith } from "./support/needs.ts";
import { type Hooks, serve } from "./support/node.ts";
import { makeCertificates } from "./support/secured-kafka.ts";

const config = join(
  folder({ "varve.yaml": "chains: [{ batches: [{ from: 0, size: 8 }, { from: 44, size: 30 }] }]" }),
  "varve.yaml",
);
const chain = new Chain({ seed: 2, blocksPerDay: 20 }).mine(90);
chain.finalized = 85;

async function nodeOf(served = chain, hooks?: Hooks) {
  const node = await serve(served, hooks);
  atEnd(node.close);
  return node;
}

const flags = (url: string, lake: string) => ["--rpc", url, "--lake", lake, "--config", config];
const SPANS =
  "SELECT dt, from_block, to_block, row_count FROM warehouse_manifest WHERE dataset = 'raw_blocks' ORDER BY dt";
const spansOf = async (lake: string) => (await ask(lake, SPANS)).map(Object.values);
const everyFile = (lake: string) =>
  readdirSync(lake, { recursive: true, encoding: "utf8" })
    .filter((path) => path.includes("."))
    .map((path) => [path, statSync(join(lake, path)).mtimeMs]);

describe.concurrent("backfill", () => {
  const reference = folder();
  let url: string;
  let said: string;
  beforeAll(async () => {
    url = (await nodeOf()).url;
    said = (await varve(["backfill", ...flags(url, reference), "--blocks", "0:1000", "--workers", 3])).stderr;
  });

  test("it stores final blocks only, in parts on the grid that split at midnight", async () => {
    expect(said).toContain("cut at safeHeight, block 85");
    expect(await spansOf(reference)).toEqual([
      ["2024-01-01", 0, 19, 20],
      ["2024-01-02", 20, 39, 20],
      ["2024-01-03", 40, 59, 20],
      ["2024-01-04", 60, 79, 20],
    ]);
    const parts = Object.keys(publishedFiles(reference)).filter((path) => path.startsWith("raw_logs"));
    expect(parts.map((path) => path.replace(/.*dt=2024-01-0|(?<=\/)0{10}|\.parquet/g, ""))).toEqual([
      "1/00",
      "1/08",
      "1/16",
      "2/16",
      "2/24",
      "2/32",
      "3/40",
      "3/44",
      "4/44",
      "4/74",
    ]);
    const logs = chain.blocks.slice(0, 86).flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs));
    expect(
      await ask(reference, "SELECT transaction_hash, log_index, data FROM raw_logs ORDER BY block_number, log_index"),
    ).toEqual(
      logs.map((log) => ({ transaction_hash: log.transactionHash, log_index: Number(log.logIndex), data: log.data })),
    );
    expect(readdirSync(join(reference, "_tmp"))).toEqual([]);
  });

  test.for<[string, string[][][]]>([
    ["one worker", [[["backfill", "--blocks", "0:86", "--workers", "1"]]]],
    ["three shards at once", [[0, 1, 2].map((shard) => ["backfill", "--blocks", ":", "--shard", `${shard}/3`])]],
    [
      "two overlapping halves, the later first",
      [[["backfill", "--blocks", "35:86"]], [["backfill", "--blocks", "0:50"]]],
    ],
    ["two overlapping halves at once", [["0:50", "35:"].map((range) => ["backfill", "--blocks", range])]],
    ["dates", [[["backfill", "--dates", "2023-12-30:2024-01-03"]], [["backfill", "--dates", "2024-01-03:+2"]]]],
    ["raw only, then a build", [[["backfill", "--blocks", "0:86", "--raw-only"]], [["build"]]]],
    ["a stream", [[["run", "--from", "0", "--until", "85"]]]],
    [
      "a stream, then its first morning",
      [[["run", "--from", "13", "--until", "85"]], [["backfill", "--blocks", "0:13"]]],
    ],
    [
      "a stream and a backfill at once",
      [
        [
          ["run", "--from", "27", "--until", "85"],
          ["backfill", "--blocks", "0:70"],
        ],
      ],
    ],
  ])("P5: the same bytes from %s", async ([, steps]) => {
    const lake = folder();
    for (const step of steps) await Promise.all(step.map((command) => varve([...command, ...flags(url, lake)])));
    expect(publishedFiles(lake)).toEqual(publishedFiles(reference));
  });

  test("a second run fetches no block and changes no file; a dry run names the batches and writes nothing", async () => {
    let fetched = 0;
    const node = await nodeOf(chain, { tamper: ({ params }) => void (params?.[1] && fetched++) });
    const lake = folder();
    const dry = await varve(["backfill", ...flags(node.url, lake), "--blocks", "6:20", "--dry-run"]);
    expect(dry.stdout).toMatch(
      /6:8 +000000000000\.parquet\n.*8:16 .*\n.*16:20 .*\n14 blocks in 3 batches: 30 requests/,
    );
    expect([fetched, readdirSync(lake)]).toEqual([0, []]);
    await varve(["backfill", ...flags(node.url, lake), "--blocks", "6:50"]);
    const before = everyFile(lake);
    await varve(["backfill", ...flags(node.url, lake), "--blocks", "6:50"]);
    expect([fetched, everyFile(lake)]).toEqual([44, before]);
  });

  test("P4: a kill, a budget, a signal and a node that stays away each keep the progress", async () => {
    const lake = folder();
    let last = 17;
    let isAway = false;
    const isBeyond = (body) => [body].flat().some(({ params }) => params[1] && Number(params[0]) > last);
    const node = await nodeOf(new Chain({ seed: 2, blocksPerDay: 20 }).mine(160).finalize(), {
      intercept: (body, response) => isBeyond(body) && Boolean(!isAway || response.destroy()),
    });
    const command = ["backfill", ...flags(node.url, lake), "--blocks", "0:86", "--concurrency", 1, "--rps", 240];
    const stored = async () =>
      (await attempt(["query", "--lake", lake, "--format", "csv", "SELECT count(*) FROM raw_blocks"])).stdout
        .match(/\d+/)
        ?.map(Number)[0] ?? 0;

    const killed = start(command);
    await until(stored);
    await killed.kill();
    last = 35;
    const signalled = start(command);
    await until(async () => (await stored()) >= 32);
    expect(await signalled.kill("SIGTERM")).toBe(1);
    expect(signalled.stderr).toContain("run the same command again");
    [last, isAway] = [55, true];
    expect(await attempt([...command, "--patience", 1])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Gave up after/),
    });
    const kept = await stored();
    expect(kept).toBeGreaterThan(50);
    [last, node.calls] = [999, {}];
    expect(await attempt([...command, "--max-requests", 30])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/budget of 30/),
    });
    expect(Object.values(node.calls).reduce((sum, count) => sum + count)).toBeLessThanOrEqual(30);
    expect(await stored()).toBeGreaterThan(kept);
    await varve(command);
    expect(publishedFiles(lake)).toEqual(publishedFiles(reference));
    expect(readdirSync(join(lake, "_tmp"))).toEqual([]);
  });

  test("a date stays open while the block after it is not final, and closes on the next run", async () => {
    const growing = new Chain({ seed: 2, blocksPerDay: 20 }).mine(25);
    const [lake, node] = [folder(), await nodeOf(growing)];
    for (const [finalized, spans] of [
      [19, []],
      [20, [["2024-01-01", 0, 19, 20]]],
    ] as const) {
      growing.finalized = finalized;
      await varve(["backfill", ...flags(node.url, lake), "--blocks", "0:20"]);
      expect(await spansOf(lake)).toEqual(spans);
    }
  });

  test("C11, C12: a 1970 genesis, dates with no block, and time that steps back over midnight, however the range is cut", async () => {
    const hours = [0, 1, 23, 24.1, 23.8, 23.9, 25, 100, 101, 125];
    const odd = new Chain({ timestampOf: (number) => number && Date.UTC(2024, 0, 1) / 1000 + 3600 * hours[number]! })
      .mine(9)
      .finalize();
    const node = await nodeOf(odd);
    const lakes = await Promise.all(
      [["0:10"], ["5:10", "0:5"], ["4:10", "0:4"], ["0:5", "5:10"]].map(async (ranges) => {
        const lake = folder();
        for (const range of [...ranges, "0:10"]) await varve(["backfill", ...flags(node.url, lake), "--blocks", range]);
        return lake;
      }),
    );
    expect(await spansOf(lakes[0]!)).toEqual([
      ["1970-01-01", 0, 0, 1],
      ["2024-01-01", 1, 2, 2],
      ["2024-01-02", 3, 6, 4],
      ["2024-01-03", 7, 6, 0],
      ["2024-01-04", 7, 6, 0],
      ["2024-01-05", 7, 8, 2],
    ]);
    for (const lake of lakes) expect(publishedFiles(lake)).toEqual(publishedFiles(lakes[0]!));
  });

  test("C5: blocks from a backend that is still on a fork are fetched again", async () => {
    const forked = new Chain({ seed: 9 }).mine(30);
    const stale = forked.reorg(12, 14);
    forked.finalize();
    const served = new Set();
    const tamper = ({ method, params }, result) => {
      const old = stale[Number(params?.[0]) - 19];
      const call = JSON.stringify([method, params]);
      return old && !served.has(call) && served.add(call)
        ? method === "eth_getBlockReceipts"
          ? old.receipts
          : old.block
        : result;
    };
    const lake = folder();
    await varve(["backfill", ...flags((await nodeOf(forked, { tamper })).url, lake), "--blocks", "20:25"]);
    expect(
      (await ask(lake, "SELECT block_hash FROM raw_blocks ORDER BY block_number")).map((row) => row.block_hash),
    ).toEqual(forked.blocks.slice(20, 25).map(({ block }) => block.hash));
  });

  test("a row of several megabytes is stored whole", async () => {
    const data = `0x${"c0ffee00".repeat(700_000)}`;
    const large = new Chain({
      logsOf: (number) => (number === 2 ? [[{ address: chain.tokens[0]!, topics: [], data }]] : []),
    })
      .mine(21)
      .finalize();
    const [lake, node] = [folder(), await nodeOf(large)];
    for (const range of ["0:3", "3:"]) await varve(["backfill", ...flags(node.url, lake), "--blocks", range]);
    expect(await ask(lake, "SELECT max(length(data)) AS size FROM raw_logs")).toEqual([{ size: data.length }]);
  });

  test.for([
    ["--blocks 9:3", /reversed/],
    ["--blocks 5:5", /empty/],
    ["--blocks 86:90", /not final yet: safeHeight is 85/],
    ["--blocks ten:20", /not a whole number/],
    ["--dates 2024-02-30:2024-03-02", /does not exist/],
    ["--dates 01/02/2024:", /Write it as 2024-03-01/],
    ["--dates 2030-01-01:", /no final block yet/],
    ["--dates 2020-01-01:2020-02-01", /starts on 2024-01-01/],
    ["--blocks 0:9 --shard 3/3", /I from 0 to N-1/],
    ["--blocks 0:9 --chain 1", /serves chain 31339, but chain 1/],
    ["--blocks 0:9 --blcks 1", /unknown option '--blcks'[\s\S]*--blocks/],
    ["--raw-only", /either --blocks A:B or --dates/],
  ] as const)("%s exits 2, and writes nothing", async ([given, cause]) => {
    const lake = folder();
    expect(await attempt(["backfill", ...flags(url, lake), ...given.split(" ")])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(cause),
    });
    expect(everyFile(lake)).toEqual([]);
  });

  test("another chain under the same id, a recut grid, a newer format and an absent node are refused", async () => {
    const lake = folder();
    await varve(["backfill", ...flags(url, lake), "--blocks", "0:25"]);
    const before = everyFile(lake);
    const refusal = async (...more: string[]) =>
      (await attempt(["backfill", "--lake", lake, "--blocks", "0:40", ...more])).stderr;
    const other = await nodeOf(new Chain({ seed: 77 }).mine(40).finalize());
    expect(await refusal("--rpc", other.url)).toMatch(/Final block 0 is 0x.*no block in common/);
    const recut = join(
      folder({ "varve.yaml": "chains: [{ batches: [{ from: 0, size: 8 }, { from: 24, size: 5 }] }]" }),
      "varve.yaml",
    );
    expect(await refusal("--rpc", url, "--config", recut)).toMatch(/recut history.*above block 24/);
    await other.close();
    const absent = await refusal("--rpc", `${other.url}/s3cr3tKEY`);
    expect(absent).toMatch(/^varve: Cannot reach the node at 127\.0\.0\.1:\d+ .*Check --rpc/m);
    expect(absent).not.toMatch(/s3cr3t|\n +at /);
    expect(everyFile(lake)).toEqual(before);

    const settings = join(lake, before.find(([path]) => String(path).includes("settings"))![0] as string);
    writeFileSync(settings, readFileSync(settings, "utf8").replace(/"format":\d+/, '"format":99'));
    expect(await refusal("--rpc", url)).toMatch(/has format 99\. Upgrade varve/);
  });
});

describeWith(["openssl"], "backfill over TLS", () => {
  test("plain and gzipped replies give the bytes of plain HTTP, and an unknown certificate is refused", async () => {
    const [node, pathOf] = [await nodeOf(), makeCertificates()];
    const [key, cert] = ["broker.key", "broker.pem"].map((name) => readFileSync(pathOf(name)));
    let replies = 0;
    const server = createServer({ key, cert }, async (request, response) => {
      const reply = await (await fetch(node.url, { method: "POST", body: await text(request) })).text();
      if (replies++ % 2) response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(reply));
      else response.end(reply);
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    atEnd(() => server.close());
    const [plain, secure, url] = [folder(), folder(), `https://127.0.0.1:${server.address().port}`];
    const fill = (from: string, lake: string) => ["backfill", ...flags(from, lake), "--blocks", "0:80"];
    expect(await attempt(fill(url, secure))).toMatchObject({ code: 1, stderr: expect.stringMatching(/certificate/) });
    await varve(fill(url, secure), { env: { NODE_EXTRA_CA_CERTS: pathOf("ca.pem") } });
    await varve(fill(node.url, plain));
    expect(Object.keys(publishedFiles(plain))).not.toEqual([]);
    expect(publishedFiles(secure)).toEqual(publishedFiles(plain));
  });
});

describeWith(["shared"], "backfill from the replaying node", () => {
  test.concurrent.for(corpusChains())(
    "every recorded block of %s backfills and builds with no setting, and its rows equal the reply",
    async (name) => {
      const names = corpusNames(name);
      const replies = names.map(recorded).sort((a, b) => a.block.number - b.block.number);
      const [lake, replay] = [folder(), await startReplay(...names.map(corpusPath))];
      for (const { block } of replies)
        await varve([
          "backfill",
          "--rpc",
          replay.url,
          "--lake",
          lake,
          "--blocks",
          `${Number(block.number)}:+1`,
          "--workers",
          1,
          "--raw-only",
        ]);
      await replay.stop();
      await varve(["build", "--lake", lake]);
      const text = (value) => `${BigInt(value)}`;
      const transactions = replies.flatMap(({ block, receipts }) =>
        block.transactions.map((item, at) => [
          block.hash,
          item.hash,
          item.from,
          item.to ?? null,
          text(item.value),
          item.input,
          text(item.nonce),
          text(receipts[at].gasUsed),
        ]),
      );
      const columns =
        "block_hash, transaction_hash, from_addr, to_addr, value::VARCHAR, input, nonce::VARCHAR, gas_used::VARCHAR";
      expect(
        (await ask(lake, `SELECT ${columns} FROM raw_transactions ORDER BY block_number, transaction_index`)).map(
          Object.values,
        ),
      ).toEqual(transactions);
      const logs = replies
        .flatMap(({ receipts }) => receipts.flatMap((receipt) => receipt.logs))
        .map((log) => [log.address, log.topics.join(), log.data]);
      expect(
        (
          await ask(
            lake,
            "SELECT address, concat_ws(',', topic0, topic1, topic2, topic3), data FROM raw_logs ORDER BY block_number, log_index",
          )
        ).map(Object.values),
      ).toEqual(logs);
      expect((await attempt(["verify", "--lake", lake])).stdout).not.toMatch(/fails its proof|does not/);
    },
  );

  test.concurrent("with a fault in one request of five, backfill and stream publish the bytes that they do with none", async () => {
    const shape = ["--blocks", 200, "--txs", 4, "--blocks-per-day", 60, "--seed", 4];
    const [calm, faulty, meagre] = await Promise.all(
      [[], ["--fault-rate", 0.2], ["--fault-rate", 0.2, "--max-batch", 40, "--without", "eth_getBlockReceipts"]].map(
        (more) => startReplay(...shape, ...more),
      ),
    );
    const lakes = [folder(), folder(), folder(), folder()] as const;
    await Promise.all([
      varve(["backfill", "--rpc", calm!.url, "--lake", lakes[0], "--blocks", "0:200"]),
      varve(["backfill", "--rpc", faulty!.url, "--lake", lakes[1], "--blocks", "0:200"]),
      varve(["run", "--rpc", faulty!.url, "--lake", lakes[2], "--from", 0, "--until", 199]),
      varve(["backfill", "--rpc", meagre!.url, "--lake", lakes[3], "--blocks", "0:200"]),
    ]);
    expect(await truthOf(lakes[0])).toEqual(await calm!.call("replay_truth"));
    for (const lake of lakes) expect(publishedFiles(lake)).toEqual(publishedFiles(lakes[0]));
  });
});
