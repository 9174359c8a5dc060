// Reads a head topic with the library, through a block, and prints how many records came in how long.
import { subscribe } from "varve";

const { until, ...options } = JSON.parse(process.argv[2]);
let records = 0;
let started;
for await (const { kind, block } of subscribe(options)) {
  started ??= performance.now();
  if (kind !== "block") continue;
  records += 1 + block.transactions.length + block.logs.length;
  if (block.header.block_number < until) continue;
  console.log(JSON.stringify({ records, seconds: (performance.now() - started) / 1000 }));
  break;
}
