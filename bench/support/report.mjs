// The results of races, as Markdown and as a chart.
import { barChart } from "./chart.mjs";
import { figure, printTable } from "./table.mjs";
import { TOOLS } from "./tools.mjs";

const labelOf = (result, blocks) =>
  result.blocks < blocks ? `${result.tool.label} (first ${result.blocks} blocks)` : result.tool.label;

export function printRace({ title, blocks, results }) {
  const ourRate = results.find(({ tool }) => tool === TOOLS.varve)?.rate;
  console.log(`### ${title}\n`);
  printTable(
    results.map((result) => ({
      Tool: labelOf(result, blocks) + (result.error ? ": failed" : ""),
      Runs: figure(result.runs),
      "Wall, s": figure(result.seconds, 2),
      "Blocks/s": figure(result.rate),
      "CPU, s": figure(result.cpuSeconds, 2),
      "Peak, MB": figure(result.peakMb),
      Requests: figure(result.requests),
      Calls: figure(result.calls),
      Refused: figure(result.refused),
      "Disk, MB": figure(result.bytes / 1e6, 1),
      "varve's speed": ourRate && result.rate ? `${figure(ourRate / result.rate, 2)}×` : "–",
    })),
  );
}

export function chartOf(races) {
  const groups = races.map(({ title, blocks, results }) => ({
    title,
    bars: results
      .filter(({ error }) => !error)
      .map((result) => ({ label: labelOf(result, blocks), value: result.rate, ours: result.tool.ours })),
  }));
  return barChart("Backfill in blocks per second; longer is faster. Each group has its own scale.", groups);
}
