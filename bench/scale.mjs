// The pipeline at a real chain's sizes, and at ten times them. Markdown goes to stdout, progress to stderr.
import { availableParallelism, cpus } from "node:os";
import { program } from "commander";
import { children, contracts } from "./scale/contracts.mjs";
import { changes, sparse, stream } from "./scale/dates.mjs";
import { blocks, busy, day } from "./scale/day.mjs";
import { printTable } from "./support/measure.mjs";

const MEASURES = { day, blocks, busy, stream, sparse, changes, contracts, children };

program
  .argument("[measure...]", `which of ${Object.keys(MEASURES).join(", ")}`)
  .option("--times <list>", "the multiples of the usual size", "1,10")
  .option("--lakes <folder>", "keep the generated raw lakes here, for later runs")
  .parse();
const names = program.args.length > 0 ? program.args : Object.keys(MEASURES);
if (!names.every((name) => Object.hasOwn(MEASURES, name)))
  program.error(`error: choose from ${Object.keys(MEASURES).join(", ")}`);
const { times, lakes } = program.opts();

console.log(`${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}.\n`);
for (const name of names) {
  const rows = [];
  for (const multiple of times.split(",").map(Number)) {
    console.error(`Measuring ${name} at ${multiple} times the usual size`);
    rows.push(await MEASURES[name](multiple, lakes));
    console.error(rows.at(-1));
  }
  printTable(rows.flat());
}
process.exit();
