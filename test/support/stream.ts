// A simulated chain with a lake and topics of its own, and what tests of the stream ask of them.
import assert from "node:assert/strict";
import { join } from "node:path";
import kafkajs, { type Admin } from "kafkajs";
import { expect } from "vitest";
import { Broker } from "../../lib/topics/broker.ts";
import type { Topic } from "../../lib/topics/topic.ts";
import { Chain, type ChainOptions, type Mined } from "./chain.ts";
import { ask, atEnd, folder, kafkaFlags, ROOT, start, startNode, until } from "./cli.ts";
import { services } from "./needs.ts";
import { serve } from "./node.ts";
// Mends the timer of kafkajs that newer Nodes warn about.
import "../../lib/topics/internals.ts";

type Arguments = (string | number)[];
type Running = ReturnType<typeof start>;

/** A block's keys in the order of its records, from the node's own replies. */
export function keysOf({ block, receipts }: Mined) {
  const place = `${Number(block.number)}/${block.hash}`;
  return [
    ...receipts.map((_, at) => `transaction/${place}/${at}`),
    ...receipts.flatMap(({ logs }) => logs).map((_, at) => `log/${place}/${at}`),
    `block/${place}`,
  ];
}

/** Applies a head topic as a consumer would, and returns the keys that stand. Tombstones must come in reverse. */
export function standing(records: { key: string; value: unknown }[]) {
  const keys: string[] = [];
  for (const { key, value } of records) {
    if (value === null) assert.equal(key, keys.pop());
    else if (!key.startsWith("safe/")) keys.push(key);
  }
  return keys;
}

export async function recordsOf(topic: Topic) {
  const { low, high } = await topic.offsets();
  const all = [];
  for await (const some of topic.read({ from: low, to: high })) for (const record of some) all.push(record);
  return all;
}

export async function stockRead(topic: string, lastKey: string) {
  const script = join(ROOT, "test/support/stock-consumer.mjs");
  const consumer = startNode(script, [services.kafka!, services.registry!, topic, lastKey]);
  await consumer.succeeds();
  return consumer.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

export async function withAdmin<Value>(work: (admin: Admin) => Promise<Value>) {
  const admin = new kafkajs.Kafka({ brokers: [services.kafka!], logLevel: kafkajs.logLevel.NOTHING }).admin();
  await admin.connect();
  return work(admin).finally(() => admin.disconnect());
}

export const allSucceed = (stages: Running[]) => Promise.all(stages.map((stage) => stage.succeeds()));

/** Expects a stop with one message, and returns the arguments of the command that it names as the repair. */
export async function repairNamedBy(stage: Running) {
  expect(await stage.exited, stage.stderr).toBe(1);
  expect(stage.stderr).not.toMatch(/\n\s+at /);
  const named = /^varve: .*varve (backfill --blocks \d+:\d+|rewind --to-block \d+)/m.exec(stage.stderr);
  expect(named, stage.stderr).not.toBeNull();
  return named![1]!.split(" ");
}

/** With `servers` null there is no broker. */
export async function deployment(options: ChainOptions = {}, servers: typeof services | null = services) {
  const chain = new Chain({ blocksPerDay: 10, ...options });
  const node = await serve(chain);
  atEnd(node.close);
  const lake = folder();
  const { prefix } = kafkaFlags();
  const broker = servers && new Broker({ brokers: servers.kafka!, registry: servers.registry!, prefix });
  atEnd(() => broker?.close());
  const topics = broker?.topicsOf(chain.chainId);
  const kafka = servers ? ["--kafka", servers.kafka!, "--registry", servers.registry!, "--prefix", prefix] : [];
  const started: Running[] = [];

  function command(...args: Arguments) {
    const running = start([...args, "--rpc", node.url, "--lake", lake, ...kafka]);
    started.push(running);
    return running;
  }

  const records = (kind: "head" | "final") => recordsOf(topics![kind]);
  const waitFor = (check: () => unknown) => until(check, () => started.map(({ stderr }) => stderr).join("\n"));
  const through = (last: number) => chain.blocks.slice(0, last + 1);
  return {
    chain,
    node,
    lake,
    topics: topics!,
    command,
    records,
    waitFor,
    follow: (...args: Arguments) => command("follow", "--from", 0, "--poll", 100, ...args),
    gate: (...args: Arguments) => command("gate", ...args),
    sink: (...args: Arguments) => command("sink", "--raw-only", ...args),
    run: (...args: Arguments) => command("run", "--from", 0, "--poll", 100, "--raw-only", ...args),
    /** Waits for the record of a block that is canonical now. */
    reaches(kind: "head" | "final", number: number, record = "block") {
      const wanted = `${record}/${number}/${chain.blocks[number]!.block.hash}`;
      return waitFor(async () => (await records(kind).catch(() => [])).some(({ key }) => key === wanted));
    },
    async expectFinal(last: number) {
      expect((await records("final")).map(({ key }) => key)).toEqual(through(last).flatMap(keysOf));
    },
    async expectLake(last: number) {
      const rows = await ask(
        lake,
        `SELECT kind || '/' || block_number || '/' || block_hash || coalesce('/' || place, '') AS key FROM (
           SELECT 'transaction' AS kind, block_number, block_hash, transaction_index AS place FROM raw_transactions
           UNION ALL SELECT 'log', block_number, block_hash, log_index FROM raw_logs
           UNION ALL SELECT 'block', block_number, block_hash, NULL FROM raw_blocks
         ) ORDER BY block_number, kind DESC, place`,
      );
      expect(rows.map(({ key }: { key: string }) => key)).toEqual(through(last).flatMap(keysOf));
    },
  };
}
