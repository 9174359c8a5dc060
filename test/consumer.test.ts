import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import kafkajs from "kafkajs";
import { beforeAll, expect, test } from "vitest";
import { DroppedBlockError, type StreamEvent, type SubscribeOptions, subscribe } from "../lib/index.ts";
import { findProgram } from "../lib/local/machine.ts";
import { Chain } from "./support/chain.ts";
import {
  atEnd,
  attempt,
  folder,
  kafkaFlags,
  publishedFiles,
  ROOT,
  start,
  startNode,
  until,
  varve,
} from "./support/cli.ts";
import { describeWith, freshDatabase, services } from "./support/needs.ts";
import { serve } from "./support/node.ts";
import { cutTopic, erc20Logs, hashesOf, logsOf, playReorgs } from "./support/reorgs.ts";
import { sql } from "./support/sql.ts";

const TRANSFER_ABI = "event Transfer(address indexed from, address indexed to, uint256 value)";

async function world(blocks: number) {
  const chain = new Chain().mine(blocks).finalize();
  const node = await serve(chain);
  atEnd(() => node.close());
  const [kafka, lake] = [kafkaFlags(), folder()];
  const flags = [...kafka, "--rpc", node.url, "--lake", lake];
  const base = { brokers: services.kafka!, registry: services.registry!, prefix: kafka.prefix, chainId: chain.chainId };
  const open = (options: Partial<SubscribeOptions> = {}) => subscribe({ ...base, group: randomUUID(), ...options });

  /** Reads in the background. `ended` gives the error that stopped it, if any. */
  function watch(options: Partial<SubscribeOptions> = {}) {
    const [events, stop] = [[] as StreamEvent[], new AbortController()];
    const read = async () => {
      for await (const event of open({ ...options, signal: stop.signal })) events.push(event);
    };
    const ended = read().catch((error) => error);
    const close = () => {
      stop.abort();
      return ended;
    };
    atEnd(close);
    return { events, ended, close, reached: () => until(() => held(events).at(-1) === hashesOf(chain).at(-1)) };
  }

  /** The events until the chain's head is final. */
  async function readAll(options: Partial<SubscribeOptions> = {}) {
    const events: StreamEvent[] = [];
    for await (const event of open(options)) {
      events.push(event);
      if (event.kind === "safe" && event.block.number === chain.head) break;
    }
    return events;
  }
  return { chain, node, kafka, lake, flags, open, watch, readAll };
}

/** The hashes that a consumer holds after these events, each of which must fit those before it. */
function held(events: StreamEvent[]) {
  const hashes: string[] = [];
  let safe = -1;
  for (const event of events) {
    if (event.kind === "block") {
      if (hashes.length > 0) expect(event.block.header.parent_hash).toBe(hashes.at(-1));
      hashes.push(event.block.header.block_hash);
    } else if (event.kind === "reorg") {
      for (const orphan of event.orphans) expect(orphan.hash).toBe(hashes.pop());
      if (hashes.length > 0) expect(event.ancestor.hash).toBe(hashes.at(-1));
    } else {
      expect(event.block.number).toBeGreaterThan(safe);
      safe = event.block.number;
    }
  }
  return hashes;
}

const withoutSafe = (events: StreamEvent[]) => events.filter(({ kind }) => kind !== "safe");
const jsonLines = (text: string) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

// Twenty blocks make a day. The lake has blocks 0 to 69, and the topics begin at block 30, in the middle of January 2.
describeWith(["kafka"], "topics that have seen reorgs", () => {
  let made: Awaited<ReturnType<typeof world>>;
  let chain: Chain;
  let live: StreamEvent[];
  let liveTail: string;
  const it = test.concurrent;
  const cli = (...args: (string | number)[]) => [...args, ...made.kafka, "--chain", chain.chainId];

  const admin = new kafkajs.Kafka({ brokers: [services.kafka!], logLevel: kafkajs.logLevel.NOTHING }).admin();
  atEnd(() => admin.disconnect());

  beforeAll(async () => {
    await admin.connect();
    made = await world(60);
    chain = made.chain;
    await varve(["backfill", "--blocks", "0:30", "--rpc", made.node.url, "--lake", made.lake]);
    const watcher = made.watch();
    const run = start(["run", "--from", 30, "--until", 69, "--poll", 20, ...made.flags]);
    await watcher.reached();
    const tail = start(cli("tail", "--until", 69));
    await tail.says(/Reading/);
    await playReorgs(chain, watcher.reached);
    chain.finalize();
    await Promise.all([run.succeeds(), tail.succeeds()]);
    await until(() => watcher.events.some((event) => event.kind === "safe" && event.block.number === 69));
    await watcher.close();
    [live, liveTail] = [watcher.events, tail.stdout];
  });

  it("a live consumer is told of each reorg, and ends on the chain", () => {
    expect(held(live)).toEqual(hashesOf(chain, 30));
    expect(live.flatMap((event) => (event.kind === "reorg" ? event.orphans.length : []))).toEqual([2, 3, 2, 2]);
  });

  it.for([
    ["offset 0", { offset: 0 }, 30],
    ["an offset inside a block", { offset: 1 }, 31],
    ["a block", { block: 45 }, 45],
    ["a block that reorgs reach below", { block: 65 }, 65],
    ["a date", { date: "2024-01-03" }, 40],
  ] as const)("both topics are read from %s", async ([, from, first]) => {
    const [head, final] = await Promise.all([made.readAll({ from }), made.readAll({ from, topic: "final" })]);
    expect(held(head)).toEqual(hashesOf(chain, first));
    expect(held(final)).toEqual(hashesOf(chain, first));
    expect(final.map(({ kind }) => kind)).toEqual(hashesOf(chain, first).flatMap(() => ["block", "safe"]));
  });

  it.for([
    ["head", { block: 3 }, 3],
    ["final", { date: "2024-01-02" }, 20],
  ] as const)("the %s topic is joined from the lake, which gives the same rows", async ([topic, from, first]) => {
    const events = await made.readAll({ topic, from, lake: made.lake });
    expect(held(events)).toEqual(hashesOf(chain, first));
    const blocks = events.flatMap((event) => (event.kind === "block" ? event.block : []));
    for (const { header, transactions, logs } of blocks) {
      const { receipts } = chain.byHash.get(header.block_hash)!;
      expect(transactions.map((row) => row.transaction_hash)).toEqual(receipts.map((each) => each.transactionHash));
      expect(logs.map((row) => row.data)).toEqual(receipts.flatMap((each) => each.logs).map((log) => log.data));
    }
    const shapeOf = (row: object) => Object.keys(row).sort();
    expect(shapeOf(blocks[0]!.header)).toEqual(shapeOf(blocks.at(-1)!.header));
    const transactions = blocks.flatMap((block) => block.transactions);
    expect(shapeOf(transactions[0]!)).toEqual(shapeOf(transactions.at(-1)!));
  });

  it("a stored cursor resumes with the very next event, also around a reorg", async () => {
    const reorgs = live.flatMap(({ kind }, at) => (kind === "reorg" ? at : []));
    const resume = async (at: number) =>
      expect(withoutSafe(await made.readAll({ cursor: live[at]!.cursor }))).toEqual(withoutSafe(live.slice(at + 1)));
    await Promise.all([0, reorgs[0]! - 1, ...reorgs, reorgs[1]! + 1].map(resume));
  });

  it("a cursor from the lake resumes there", async () => {
    const events = await made.readAll({ from: { block: 0 }, lake: made.lake });
    const rest = await made.readAll({ cursor: events[20]!.cursor, lake: made.lake });
    expect(withoutSafe(rest)).toEqual(withoutSafe(events.slice(21)));
  });

  it("a contract's logs are kept and decoded, and every block still comes", async () => {
    const token = chain.tokens[0]!;
    const events = await made.readAll({ topic: "final", contracts: [{ address: token, abi: TRANSFER_ABI }] });
    const expected = erc20Logs(chain).filter((log) => log.address === token && Number(log.blockNumber) >= 30);
    expect(expected.length).toBeGreaterThan(3);
    expect(held(events)).toEqual(hashesOf(chain, 30));
    const decoded = events.flatMap((event) => (event.kind === "block" ? event.events : []));
    expect(decoded.map(({ event, args }) => [event, ...Object.values(args)])).toEqual(
      expected.map(({ topics, data }) => [
        "Transfer",
        `0x${topics[1].slice(26)}`,
        `0x${topics[2].slice(26)}`,
        `${BigInt(data)}`,
      ]),
    );
  });

  it("one member of a group reads, and the standby takes over from the cursor that is stored by then", async () => {
    const group = randomUUID();
    const lastReorg = live.findLastIndex(({ kind }) => kind === "reorg");
    let cursor = live.at(-1)!.cursor;
    let reader = -1;
    const member = (id: number) => () => {
      reader = id;
      return cursor;
    };
    const members = [0, 1].map((id) => made.watch({ group, cursor: member(id) }));
    const describe = async () => (await admin.describeGroups([`${made.kafka.prefix}.${group}`])).groups[0]!;
    await until(() =>
      describe().then(
        ({ state, members }) => state === "Stable" && members.length === 2 && reader >= 0,
        () => false,
      ),
    );
    cursor = live[lastReorg]!.cursor;
    const [leader, standby] = [members[reader]!, members[1 - reader]!];
    await leader.close();
    await standby.reached();
    expect(withoutSafe(standby.events)).toEqual(withoutSafe(live.slice(lastReorg + 1)));
    await standby.close();
  });

  it("a group with no stored cursor goes on from the first event that it had not finished", async () => {
    const options = { group: randomUUID(), topic: "final", from: { block: 35 } } as const;
    for await (const event of made.open(options))
      if (event.kind === "block" && event.block.header.block_number === 50) break;
    expect(held(await made.readAll(options))).toEqual(hashesOf(chain, 50));
  });

  it("a null cursor holds nothing, wherever the group stands", async () => {
    const options = { group: randomUUID(), topic: "final", from: { block: 35 } } as const;
    await made.readAll(options);
    for (const cursor of [null, async () => null])
      expect(held(await made.readAll({ ...options, cursor }))).toEqual(hashesOf(chain, 35));
  });

  it("an offset that an operator has set is taken, from the next whole block", async () => {
    const options = { group: randomUUID(), topic: "final", from: { block: 0 }, lake: made.lake } as const;
    const block50 = (await made.readAll(options)).find((event) => event.kind === "safe" && event.block.number === 50)!;
    const [groupId, topic] = [`${made.kafka.prefix}.${options.group}`, `${made.kafka.prefix}.${chain.chainId}.final`];
    for (const [shift, first] of [
      [0, 51],
      [1, 52],
    ]) {
      const offset = `${Number(block50.cursor.split("/")[2]) + 2 * shift}`;
      await admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset }] });
      expect(held(await made.readAll(options))).toEqual(hashesOf(chain, first));
    }
  });

  it("logs that the ABI does not decode are given as undecoded", async () => {
    const token = chain.tokens[0]!;
    const events = await made.readAll({ topic: "final", contracts: [{ address: token, abi: "event Other()" }] });
    const undecoded = events.flatMap((event) => (event.kind === "block" ? event.undecoded : []));
    const expected = logsOf(chain).filter((log) => log.address === token && Number(log.blockNumber) >= 30);
    expect(undecoded.map(({ data }) => data)).toEqual(expected.map(({ data }) => data));
  });

  it("a lake that is scoped to another contract is refused, with the backfill", async () => {
    const [lake, [kept, wanted]] = [folder(), chain.tokens];
    await varve(["backfill", "--blocks", "0:30", "--rpc", made.node.url, "--lake", lake, "--contract", kept]);
    const read = (address: string) =>
      made.readAll({ topic: "final", from: { block: 0 }, lake, contracts: [{ address, abi: TRANSFER_ABI }] });
    await expect(read(wanted)).rejects.toThrow(`varve backfill --blocks 0:30 --contract ${wanted}`);
    await varve(["backfill", "--blocks", "0:30", "--rpc", made.node.url, "--lake", lake, "--contract", wanted]);
    const decoded = (await read(wanted)).flatMap((event) => (event.kind === "block" ? event.events : []));
    expect(decoded).toHaveLength(erc20Logs(chain).filter(({ address }) => address === wanted).length);
  });

  it.for([
    [{ group: "sink" }, /live stage's group/],
    [
      { from: { block: 3 } },
      /Block 3 is not in .*blocks 30 to 69.*varve backfill --blocks 3:30, and give this consumer the lake/,
    ],
    [{ from: { offset: 10 ** 6 } }, /Offset 1000000 is not in .*offsets 0 to \d+/],
    [{ from: { date: "2024-01-02" } }, /start of 2024-01-02 is not in .*varve backfill --dates 2024-01-02:/],
    [{ from: { date: "2030-01-01" } }, /dates 2024-01-02 to 2024-01-04/],
    [{ from: { date: "2024-02-31" } }, /from is one of/],
    [{ from: { block: -1 } }, /from is one of/],
    [{ cursor: "12" }, /not a varve cursor/],
    [{ group: "" }, /subscribe needs/],
  ] as const)("%j is refused", ([options, message]) => expect(made.readAll(options)).rejects.toThrow(message));

  it("tail prints transfers and retractions that add up to the chain", () => {
    let kept: Record<string, unknown>[] = [];
    const lines = jsonLines(liveTail);
    for (const line of lines)
      kept = line.kind === "retraction" ? kept.filter((each) => each.block_hash !== line.block_hash) : [...kept, line];
    expect(lines.filter(({ kind }) => kind === "retraction")).toHaveLength(9);
    const erc20 = kept.filter(({ args }) => (args as { standard: string }).standard === "erc20");
    expect(erc20.map((line) => [line.block_hash, line.log_index])).toEqual(
      erc20Logs(chain)
        .filter((log) => Number(log.blockNumber) > 60)
        .map((log) => [log.blockHash, Number(log.logIndex)]),
    );
  });

  it("tail filters by contract and event, from the lake on, and stops at --until", async () => {
    const token = chain.tokens[1]!;
    const abi = join(folder({ "abi.txt": TRANSFER_ABI }), "abi.txt");
    const args = cli("tail", "--lake", made.lake, "--contract", token, "--abi", abi, "--from", 5, "--until", 50);
    const lines = jsonLines((await varve([...args, "--event", "transfer"])).stdout).filter(({ name }) => name);
    const expected = erc20Logs(chain).filter(
      ({ address, blockNumber }) => address === token && blockNumber >= 5 && blockNumber <= 50,
    );
    expect(lines.map(({ args }) => Object.values(args).at(-1))).toEqual(expected.map(({ data }) => `${BigInt(data)}`));
    expect((await attempt([...args, "--event", "Tranfser"])).stderr).toMatch(/There are: Transfer/);
  });

  it("a replay gives the same bytes in a new lake, changes nothing in the same one, and moves no live offset", async () => {
    const offsets = () => admin.fetchOffsets({ groupId: `${made.kafka.prefix}.sink` });
    const [before, copy] = [await offsets(), folder()];
    expect((await varve(cli("replay", "--from-offset", 0, "--lake", copy))).stdout).toMatch(
      /0 unchanged, 0 changed, [1-9]\d* new/,
    );
    const whole = Object.entries(publishedFiles(made.lake)).filter(([path]) => path.includes("2024-01-03"));
    expect(whole.length).toBeGreaterThan(3);
    expect(publishedFiles(copy)).toEqual(Object.fromEntries(whole));
    expect((await varve(cli("replay", "--from-date", "2024-01-03", "--lake", copy))).stdout).toMatch(
      /[1-9]\d* unchanged, 0 changed, 0 new/,
    );
    expect(publishedFiles(copy)).toEqual(Object.fromEntries(whole));
    expect(before).toHaveLength(1);
    expect(await offsets()).toEqual(before);
  });

  it.for([
    [["--from-block", 3], /blocks 30 to 69.*varve backfill --blocks 3:30/],
    [["--from-block", 70], /Block 70 is not in/],
    [["--from-offset", 0, "--group", "sink"], /live stage's group/],
  ] as const)("replay %j is refused", async ([args, message]) => {
    const { code, stderr } = await attempt(cli("replay", "--lake", folder(), ...args));
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  });

  const expectedLines = () =>
    live.flatMap((event) => {
      if (event.kind === "reorg") return event.orphans.map(({ number, hash }) => `retract ${number} ${hash}`);
      if (event.kind === "safe") return `safe ${event.block.number} ${event.block.hash}`;
      const { block, receipts } = chain.byHash.get(event.block.header.block_hash)!;
      return `block ${Number(block.number)} ${block.hash} with ${receipts.flatMap(({ logs }) => logs).length} logs`;
    });
  const example = (name: string, more = {}) =>
    startNode(join(ROOT, "examples", name), [], {
      env: {
        KAFKA_BROKERS: services.kafka,
        SCHEMA_REGISTRY_URL: services.registry,
        VARVE_PREFIX: made.kafka.prefix,
        CHAIN_ID: `${chain.chainId}`,
        ...more,
      },
    });

  it("the example on stock kafkajs sees the same", async () => {
    const running = example("stock-kafkajs.mjs");
    await running.says(/safe 69 \w+\n/);
    await running.kill();
    expect(running.stdout.trim().split("\n")).toEqual(expectedLines());
  });

  it.skipIf(!services.postgres)("the example on the library counts each transfer once through a kill", async () => {
    const env = { DATABASE_URL: await freshDatabase(), TOKEN: chain.tokens[0] };
    const rows = () => sql(env.DATABASE_URL, "SELECT transfers FROM transfer_counts ORDER BY block").catch(() => []);
    const killed = example("transfer-counter.mjs", env);
    await until(
      async () => (await rows()).length > 0,
      () => killed.stderr,
    );
    await killed.kill();
    const running = example("transfer-counter.mjs", env);
    await until(
      async () => (await sql(env.DATABASE_URL, "SELECT cursor FROM app_cursor"))[0].cursor === live.at(-1)!.cursor,
      () => running.stderr,
    );
    await running.kill();
    const logs = erc20Logs(chain).filter(({ address }) => address === env.TOKEN);
    const expected = hashesOf(chain, 30).map((hash) => logs.filter(({ blockHash }) => blockHash === hash).length);
    expect((await rows()).map(({ transfers }) => transfers)).toEqual(expected);
  });

  it.skipIf(!findProgram("kcat"))("kcat, applying the head topic by key, ends with the chain's records", async () => {
    const topic = `${made.kafka.prefix}.${chain.chainId}.head`;
    const args = [
      "-C",
      "-b",
      services.kafka!,
      "-t",
      topic,
      "-X",
      "isolation.level=read_committed",
      "-e",
      "-f",
      "%k %S\\n",
    ];
    const keys = new Set<string>();
    for (const line of (await promisify(execFile)("kcat", args)).stdout.trim().split("\n")) {
      const [key, size] = line.split(" ");
      if (size === "-1") expect(keys.delete(key!)).toBe(true);
      else keys.add(key!);
    }
    const logs = logsOf(chain).filter(({ blockNumber }) => blockNumber >= 30);
    expect([...keys].filter((key) => key.startsWith("log/"))).toEqual(
      logs.map((log) => `log/${Number(log.blockNumber)}/${log.blockHash}/${Number(log.logIndex)}`),
    );
  });
});

describeWith(["kafka"], "topics that go wrong", () => {
  test.concurrent("a consumer that holds a block which a rewind dropped is stopped, running or not", async () => {
    const { chain, flags, watch, readAll } = await world(12);
    const [head, final] = [watch(), watch({ topic: "final" })];
    await varve(["run", "--raw-only", "--from", 0, "--until", 12, ...flags]);
    await Promise.all([head.reached(), final.reached()]);
    chain.reorg(4, 6);
    chain.finalize();
    await varve(["rewind", "--to-block", 8, "--yes", ...flags]);
    await varve(["run", "--raw-only", "--until", 14, ...flags]);
    expect(await head.ended).toBeInstanceOf(DroppedBlockError);
    expect(await final.ended).toBeInstanceOf(DroppedBlockError);
    await expect(readAll({ cursor: head.events.at(-1)!.cursor })).rejects.toThrow(/holds block 12/);
    const standing = final.events.find((event) => event.kind === "safe" && event.block.number === 8)!;
    expect(held(await readAll({ cursor: standing.cursor }))).toEqual(hashesOf(chain, 9));
  });

  test.concurrent("a cursor that retention has passed goes on through the lake, or is told what to backfill", async () => {
    const { chain, kafka, lake, flags, readAll } = await world(12);
    await varve(["run", "--raw-only", "--from", 0, "--until", 12, ...flags]);
    const blocks = withoutSafe(await readAll());
    await cutTopic(`${kafka.prefix}.${chain.chainId}.head`, blocks[7]!.cursor);
    const { cursor } = blocks[2]!;
    expect(held(await readAll({ cursor, lake }))).toEqual(hashesOf(chain, 3));
    await expect(readAll({ cursor })).rejects.toThrow(/varve backfill --blocks 3:8/);
    await expect(readAll({ from: { offset: 0 } })).rejects.toThrow(/blocks 8 to 12.*varve backfill --blocks :8/);
  });

  test.concurrent("a record that varve did not write stops a consumer, which names its topic and offset", async () => {
    const { chain, kafka, flags, watch } = await world(3);
    await varve(["follow", "--from", 0, "--until", 3, ...flags]);
    const topic = `${kafka.prefix}.${chain.chainId}.head`;
    const client = new kafkajs.Kafka({ brokers: [services.kafka!], logLevel: kafkajs.logLevel.NOTHING });
    const producer = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await producer.connect();
    const [sent] = await producer.send({ topic, messages: [{ key: "hello", value: "world" }] });
    await producer.disconnect();
    const watcher = watch();
    expect((await watcher.ended).message).toContain(`offset ${sent!.baseOffset} of ${topic}`);
    expect(held(watcher.events)).toEqual(hashesOf(chain));
  });
});
