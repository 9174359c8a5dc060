// The three stages against nodes that grow and reorg.
import { expect, test } from "vitest";
import { startAnvil } from "../lib/local/anvil.ts";
import { ask, atEnd, folder, kafkaFlags, publishedFiles, start, startReplay, truthOf, until } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";
import { seeded } from "./support/random.ts";
import { allSucceed, keysOf, standing, stockRead } from "./support/stream.ts";

const LAST = 89;
const LIVE = ["--blocks", LAST + 1, "--txs", 4, "--blocks-per-day", 30, "--live", 50, "--reorg-rate", 0.2];
const SEED = process.env.SEED ?? "1";

describeWith(["kafka", "shared"], "three processes on the live replay", () => {
  test(`give the truth, and the same bytes under SIGKILL or with no broker (SEED=${SEED})`, async () => {
    async function setUp() {
      const [node, lake, kafka] = [await startReplay(...LIVE), folder(), kafkaFlags()];
      const common = ["--rpc", node.url, "--lake", lake, "--until", LAST];
      const stages = [["sink"], ["gate"], ["follow", "--from", 0, "--poll", 30]].map((own) => [
        ...own,
        ...common,
        ...kafka,
      ]);
      return { node, lake, common, stages, topic: `${kafka.prefix}.31338` };
    }
    const [calm, killed, piped] = await Promise.all([setUp(), setUp(), setUp()]);
    async function killTwice(args: (string | number)[]) {
      const random = seeded(`${SEED} ${args[0]}`);
      for (let kills = 0; kills < 2; kills++) {
        const stage = start(args);
        await until(
          () => /following|gate resumes|sink (resumes|waits)/.test(stage.stderr) || stage.child.exitCode !== null,
        );
        // This chooses the moment; any moment must do.
        await new Promise((resolve) => setTimeout(resolve, random.int(1500)));
        await stage.kill();
      }
      await start(args).succeeds();
    }
    await Promise.all([
      allSucceed([...calm.stages.map((args) => start(args)), start(["run", "--from", 0, ...piped.common])]),
      ...killed.stages.map(killTwice),
    ]);

    expect(await truthOf(calm.lake)).toEqual(await calm.node.call("replay_truth"));
    expect(Object.keys(publishedFiles(calm.lake)).filter((path) => path.startsWith("raw_logs"))).toHaveLength(2);
    expect(publishedFiles(killed.lake)).toEqual(publishedFiles(calm.lake));
    expect(publishedFiles(piped.lake)).toEqual(publishedFiles(calm.lake));

    const canonical = [];
    for (let number = 0; number <= LAST; number++) {
      const tag = `0x${number.toString(16)}`;
      const block = await calm.node.call("eth_getBlockByNumber", tag, false);
      canonical.push({ block, receipts: await calm.node.call("eth_getBlockReceipts", tag) });
    }
    const logs = canonical.flatMap(({ receipts }) => receipts.flatMap((receipt: { logs: unknown[] }) => receipt.logs));
    for (const { topic } of [calm, killed]) {
      const head = await stockRead(`${topic}.head`, `safe/${LAST}/`);
      const final = await stockRead(`${topic}.final`, `block/${LAST}/`);
      expect(standing(head)).toEqual(canonical.flatMap(keysOf));
      expect(final.map(({ key }) => key)).toEqual(canonical.flatMap(keysOf));
      const values = new Map(head.map(({ key, value }) => [key, value]));
      expect(final.map(({ value }) => value)).toEqual(final.map(({ key }) => values.get(key)));
      expect(final.flatMap(({ value }) => value.log ?? [])).toMatchObject(
        logs.map(({ address, data, topics }) => ({ address, data, topic0: topics[0] ?? null })),
      );
    }
  }, 300_000);
});

describeWith(["kafka", "anvil"], "on anvil", () => {
  test("anvil_reorg gives tombstones and then the new branch, and traces reach the lake", async () => {
    const anvil = await startAnvil();
    atEnd(anvil.stop);
    async function call(method: string, ...params: unknown[]) {
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
      const response = await fetch(anvil.url, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      return (await response.json()).result;
    }
    const [from, to] = await call("eth_accounts");
    for (const value of ["0x1", "0x2", "0x3"]) {
      const hash = await call("eth_sendTransaction", { from, to, value });
      await until(() => call("eth_getTransactionReceipt", hash));
    }
    const hashAt = async (tag: string) => (await call("eth_getBlockByNumber", tag, false)).hash;
    const cwd = folder({ "varve.yaml": `chains: [{ rpc: "${anvil.url}", traces: true, finality: 3 }]` });
    const kafka = kafkaFlags();
    const topic = `${kafka.prefix}.31337.head`;
    const run = start(["run", "--from", 0, "--until", 3, "--poll", 100, "--raw-only", ...kafka], { cwd });
    await run.says(/following/);
    await stockRead(topic, "block/3/");
    const old = `3/${await hashAt("0x3")}`;
    await call("anvil_reorg", 1, []);
    await run.says(/Reorg: 1 block/);
    await call("anvil_mine", 3);
    await run.succeeds();

    const records = (await stockRead(topic, "safe/3/")).filter(({ key }) => key.includes("/3/0x"));
    const keys = [`transaction/${old}/0`, `trace/${old}/0`, `block/${old}`];
    const now = `3/${await hashAt("0x3")}`;
    expect(records.map(({ key, value }) => (value ? key : `-${key}`))).toEqual([
      ...keys,
      ...keys.map((key) => `-${key}`).reverse(),
      `block/${now}`,
      `safe/${now}`,
    ]);
    const traces = await ask(`${cwd}/warehouse`, "SELECT block_number, value::INT AS value FROM raw_traces ORDER BY 1");
    expect(traces).toEqual([1, 2].map((number) => ({ block_number: number, value: number })));
  });
});
