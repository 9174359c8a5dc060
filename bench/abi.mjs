// varve's event decoding beside ethers' parseLog, on the corpus's real logs with its ABIs.
// Usage: npm run build && node bench/abi.mjs [corpus directory]
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { Interface } from "ethers/abi";
import { parseAbi } from "../dist/lib/abi/load.js";
import { eventTables } from "../dist/lib/abi/tables.js";
import { transfersOf } from "../dist/lib/abi/transfers.js";

const corpus = process.argv[2] ?? fileURLToPath(new URL("../../shared/corpus", import.meta.url));

const logs = readdirSync(join(corpus, "blocks"), { recursive: true })
  .filter((file) => file.endsWith(".json.gz"))
  .flatMap((file) => JSON.parse(gunzipSync(readFileSync(join(corpus, "blocks", file)))).receipts ?? [])
  .flatMap((receipt) => receipt.logs)
  .map(({ blockNumber, address, topics, data }) => {
    const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = topics;
    return { block_number: Number(blockNumber), address, topic0, topic1, topic2, topic3, data, topics };
  });

/** Logs a second over whole passes, after a warm-up. */
function rate(sample, decode) {
  const run = (ms) => {
    const start = performance.now();
    let count = 0;
    while (performance.now() - start < ms) for (const log of sample) if (decode(log)) count++;
    return (1000 * count) / (performance.now() - start);
  };
  run(200);
  return run(500);
}

const rows = {};
function report(name, count, varve, ethers) {
  const ratio = Math.round(varve / ethers);
  rows[name] = { logs: count, "varve logs/s": Math.round(varve), "ethers logs/s": Math.round(ethers), ratio };
}

const total = { logs: 0, varve: 0, ethers: 0 };
for (const file of readdirSync(join(corpus, "abi"))) {
  const text = readFileSync(join(corpus, "abi", file), "utf8");
  const { decode } = eventTables({ name: "bench", abis: [{ events: parseAbi(text, file), fromBlock: 0 }] });
  const reference = new Interface(text);
  const sample = logs.filter((log) => decode(log));
  if (sample.length === 0) continue;
  const varve = rate(sample, decode);
  const ethers = rate(sample, (log) => reference.parseLog(log));
  report(file, sample.length, varve, ethers);
  total.logs += sample.length;
  total.varve += sample.length / varve;
  total.ethers += sample.length / ethers;
}
report("all", total.logs, total.logs / total.varve, total.logs / total.ethers);

const erc20 = logs.filter((log) => transfersOf(log, false)?.[0]?.standard === "erc20");
const token = new Interface(["event Transfer(address indexed from, address indexed to, uint256 value)"]);
const builtIn = rate(erc20, (log) => transfersOf(log, false));
const general = rate(erc20, (log) => token.parseLog(log));
report("transfersOf, ERC-20", erc20.length, builtIn, general);
console.table(rows);
