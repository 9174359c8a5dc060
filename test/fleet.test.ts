import { existsSync } from "node:fs";
import { join } from "node:path";
import { Kafka, logLevel } from "kafkajs";
import { expect, test } from "vitest";
import "../lib/topics/internals.ts";
import { ask, atEnd, folder, kafkaFlags, start, until, varve } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";
import { type Node, serve } from "./support/node.ts";
import { CONTENTS, contentsOf, servedChain } from "./support/served-chain.ts";

const IDS = [7001, 7002, 7003];
const LAST = 24;

async function threeChains(blocks: number) {
  const nodes = await Promise.all(IDS.map((chainId) => servedChain(blocks, { chainId, seed: chainId })));
  const chains = nodes.map(({ url, chain }) => ({ id: chain.chainId, rpc: url }));
  return { nodes, cwd: folder({ "varve.yaml": JSON.stringify({ chains }) }) };
}

const contents = (nodes: Node[]) => nodes.map(({ chain }) => contentsOf(chain, LAST));
const hasPublished = (cwd: string, id: number, dt: string) =>
  existsSync(join(cwd, `warehouse/raw_blocks/chain_id=${id}/dt=${dt}`));

async function outlastsDeadNode(flags: string[]) {
  const { nodes, cwd } = await threeChains(LAST);
  const dead = nodes[0]!;
  await dead.close();
  const running = start(["run", "--from", 0, "--until", LAST, "--raw-only", ...flags], { cwd });
  await until(
    () => IDS.slice(1).every((id) => hasPublished(cwd, id, "2024-01-02")),
    () => running.stderr,
  );
  atEnd((await serve(dead.chain, { port: Number(new URL(dead.url).port) })).close);
  await running.succeeds();
  expect(await ask(join(cwd, "warehouse"), CONTENTS)).toEqual(contents(nodes));
}

test.concurrent("one chain's dead node does not stall the others", () => outlastsDeadNode([]));

describeWith(["kafka"], "three chains on Kafka", () => {
  test.concurrent("go on without the one whose node is dead", () => outlastsDeadNode(kafkaFlags()));

  test.concurrent("pass from a killed gate and sink to the others, with nothing lost or doubled", async () => {
    const { nodes, cwd } = await threeChains(14);
    const flags = kafkaFlags();
    const stage = (...args: (string | number)[]) => start([...args, "--until", LAST, ...flags], { cwd });
    const pairs = [0, 1].map(() => [stage("gate"), stage("sink", "--raw-only")]);
    const kafka = new Kafka({ brokers: services.kafka!.split(","), logLevel: logLevel.NOTHING });
    const admin = kafka.admin();
    atEnd(() => admin.disconnect());
    const isShared = async (group: string) => {
      const { groups } = await admin.describeGroups([`${flags.prefix}.${group}`]).catch(() => ({ groups: [] }));
      return groups[0]?.state === "Stable" && groups[0].members.length === 2;
    };
    await until(async () => (await isShared("gate")) && isShared("sink"));
    const follower = stage("follow", "--from", 0);
    await until(() => IDS.every((id) => hasPublished(cwd, id, "2024-01-01")));

    // Both members of each group hold a chain now, and the sinks hold blocks that are not stored yet.
    for (const member of pairs[0]!) await member.kill();
    for (const { chain } of nodes) chain.mine(LAST - chain.head).finalize();
    for (const survivor of [follower, ...pairs[1]!]) await survivor.succeeds();
    expect(await ask(join(cwd, "warehouse"), CONTENTS)).toEqual(contents(nodes));
    await varve(["verify"], { cwd });

    const finals = new Map(IDS.map((id) => [`${flags.prefix}.${id}.final`, [] as string[]]));
    const consumer = kafka.consumer({ groupId: `${flags.prefix}.check`, maxWaitTimeInMs: 100 });
    atEnd(() => consumer.disconnect());
    await consumer.subscribe({ topics: [...finals.keys()], fromBeginning: true });
    await consumer.run({
      async eachMessage({ topic, message }) {
        const [kind, , hash] = String(message.key).split("/");
        if (kind === "block") finals.get(topic)!.push(hash!);
      },
    });
    await until(() => [...finals.values()].every((hashes) => hashes.length > LAST));
    expect([...finals.values()].map((hashes) => hashes.join(" "))).toEqual(contents(nodes).map(({ hashes }) => hashes));
  });
});
