// Backfill of blocks, transactions and logs: varve beside its peers. Markdown goes to stdout, progress to stderr.
import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { InvalidArgumentError, program } from "commander";
import { race } from "./support/race.mjs";
import { startReplays } from "./support/replay.mjs";
import { chartOf, printRace } from "./support/report.mjs";
import { SCENARIOS } from "./support/scenarios.mjs";
import { TOOLS } from "./support/tools.mjs";

const integerFrom = (least) => (text) => {
  if (!/^\d+$/.test(text) || Number(text) < least)
    throw new InvalidArgumentError(`Give a whole number from ${least} up.`);
  return Number(text);
};

const namesOf = (choices) => (text) => {
  const names = text.split(",");
  if (names.every((name) => Object.hasOwn(choices, name))) return names;
  throw new InvalidArgumentError(`Choose from ${Object.keys(choices).join(", ")}.`);
};

function range(text) {
  const [from, to] = text.split(":").map(Number);
  if (!/^\d+:\d+$/.test(text) || from >= to) throw new InvalidArgumentError("Give A:B, with A below B.");
  return { from, to };
}

const options = program
  .name("node bench/backfill.mjs")
  .option("--rpc <url>", "measure on this node instead of the replay")
  .option("--blocks <A:B>", "the final blocks to fetch from --rpc; B is excluded", range)
  .option("--only <names>", `scenarios on the replay: ${Object.keys(SCENARIOS).join(", ")}`, namesOf(SCENARIOS))
  .option("--tools <names>", Object.keys(TOOLS).join(", "), namesOf(TOOLS))
  .option("--seed <n>", "of the replay's chains (default: random)", integerFrom(0))
  .option("--runs <n>", "runs of each tool; the median is reported", integerFrom(1), 3)
  .option("--chart <file>", "also write an SVG chart of blocks per second")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const selected = (names, choice) => names.filter((name) => choice?.includes(name) ?? true);
const scenarios = selected(Object.keys(SCENARIOS), options.only)
  .map((name) => ({ ...SCENARIOS[name], tools: selected(SCENARIOS[name].tools, options.tools) }))
  .filter(({ tools }) => tools.length > 0);
if (!options.rpc !== !options.blocks) program.error("error: --rpc and --blocks go together");
if (options.rpc && options.only) program.error("error: --only names scenarios of the replay, which --rpc replaces");
if (scenarios.length === 0) program.error("error: none of these tools runs in these scenarios");

const races = [];

async function runRace(node, { title, tools, from = 0, blocks, runs = options.runs, smallBlocks }) {
  console.error(title);
  const results = await race(node, {
    tools: tools.map((name) => TOOLS[name]),
    runs,
    from,
    to: from + blocks,
    smallBlocks,
  });
  races.push({ title, blocks, results });
  printRace(races.at(-1));
}

async function onNode(url, { from, to }) {
  const tools = selected(Object.keys(TOOLS), options.tools);
  await runRace({ url }, { title: `Blocks ${from}:${to}`, tools, from, blocks: to - from });
}

async function onReplay(seed) {
  console.log(`Replay node, \`--seed ${seed}\`.\n`);
  for (const shape of new Set(scenarios.map((scenario) => scenario.shape))) {
    const group = scenarios.filter((scenario) => scenario.shape === shape);
    const blocks = Math.max(...group.map((scenario) => scenario.blocks));
    console.error(`Generating ${blocks} blocks`);
    const providers = group.map((scenario) => scenario.provider ?? {});
    const nodes = await startReplays({ ...shape, blocks, seed }, providers);
    // The node indexes its transactions at the first such call, which no tool should pay for.
    await nodes[0].call("eth_getTransactionReceipt", "0x");
    for (const [at, scenario] of group.entries()) await runRace(nodes[at], scenario);
    await nodes[0].stop();
  }
}

console.log(`${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}.`);
try {
  await (options.rpc ? onNode(options.rpc, options.blocks) : onReplay(options.seed ?? randomInt(2 ** 31)));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
if (options.chart) writeFileSync(options.chart, chartOf(races));
if (races.some(({ results }) => results.some(({ error }) => error))) process.exitCode = 1;
