// Runs tools in turn on one node, and keeps a time only if the tool wrote the right number of rows.
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { median, scratch } from "./measure.mjs";
import { bytesUnder, DATASETS } from "./output.mjs";

/** A slow tool runs once, on at most this many blocks. */
const SLOW_BLOCKS = 300;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const describe = (countOf) => DATASETS.map((dataset) => `${countOf(dataset)} ${dataset}`).join(", ");

/** Only the replay keeps count, so on any other node these figures are absent. */
async function traffic(node) {
  if (!node.stats) return {};
  const { requests, throttled, calls } = await node.stats();
  return { requests, refused: throttled, calls: sum(Object.values(calls)) };
}

/** Holds each range to the replay's truth or, on any other node, to the first tool that exported it. */
function referee(node) {
  const expected = new Map();
  async function truth(from, to) {
    const dates = await node.truth(from, to);
    return { source: "the replay holds", rows: describe((dataset) => sum(dates.map((date) => date[dataset]))) };
  }
  return async (tool, { from, to }, counts) => {
    const written = describe((dataset) => counts[dataset]);
    if (Number(counts.blocks) !== to - from) throw new Error(`wrote ${written} for a range of ${to - from} blocks`);
    if (!expected.has(to)) {
      expected.set(to, node.truth ? await truth(from, to) : { source: `${tool.label} wrote`, rows: written });
    }
    const { source, rows } = expected.get(to);
    if (written !== rows) throw new Error(`wrote ${written}, but ${source} ${rows}`);
  };
}

async function sample(tool, job, node, check) {
  const folder = scratch();
  try {
    const before = await traffic(node);
    const { seconds, cpuSeconds, peakMb } = await tool.run({ ...job, folder });
    const served = Object.entries(await traffic(node)).map(([name, total]) => [name, total - before[name]]);
    const bytes = bytesUnder(folder);
    await check(tool, job, await tool.count(folder));
    return { seconds, cpuSeconds, peakMb, bytes, ...Object.fromEntries(served) };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function summary({ tool, job, samples, error }) {
  const blocks = job.to - job.from;
  if (error) return { tool, blocks, error };
  const medians = Object.fromEntries(
    Object.keys(samples[0]).map((key) => [key, median(samples.map((one) => one[key]))]),
  );
  return { tool, blocks, runs: samples.length, ...medians, rate: blocks / medians.seconds };
}

/** Returns each tool's medians, or its `error`. The runs interleave, so that a busy spell slows every tool alike. */
export async function race(node, { tools, runs, from, to, smallBlocks }) {
  const check = referee(node);
  const entries = tools.map((tool) => ({
    tool,
    job: { url: node.url, from, to: tool.slow ? Math.min(to, from + SLOW_BLOCKS) : to, smallBlocks },
    samples: [],
  }));
  for (let run = 1; run <= runs; run++) {
    for (const entry of entries) {
      if (entry.error || (entry.tool.slow && run > 1)) continue;
      // A metered node refills its allowance in a second, and every tool should start with a full one.
      await sleep(1000);
      try {
        entry.samples.push(await sample(entry.tool, entry.job, node, check));
        console.error(`  ${entry.tool.label}, run ${run}: ${entry.samples.at(-1).seconds.toFixed(2)} s`);
      } catch (error) {
        entry.error = error;
        console.error(`  ${entry.tool.label} failed: ${error.message}`);
      }
    }
  }
  return entries.map(summary);
}
