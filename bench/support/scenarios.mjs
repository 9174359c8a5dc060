// The scenarios of the backfill benchmark. Those with the same `shape` share one generated chain.
import { TOOLS } from "./tools.mjs";

const SMALL = { txs: 2 };
const MAINNET = { blocksPerDay: 500 };
const FAST = ["varve", "cryo", "cryo-alike", "cryo-tuned"];

export const SCENARIOS = {
  small: { title: "50,000 small blocks", shape: SMALL, blocks: 50_000, smallBlocks: true, tools: FAST },
  mainnet: { title: "2,000 mainnet-shaped blocks", shape: MAINNET, blocks: 2000, tools: Object.keys(TOOLS) },
  latency: {
    title: "2,000 mainnet-shaped blocks, 100 ms away",
    shape: MAINNET,
    blocks: 2000,
    provider: { latency: 100 },
    tools: FAST,
  },
  metered: {
    title: "2,000 mainnet-shaped blocks, 300 calls a second, 30 ms away",
    shape: MAINNET,
    blocks: 2000,
    provider: { rps: 300, latency: 30 },
    tools: ["varve", "cryo"],
    runs: 1,
  },
  short: { title: "100 mainnet-shaped blocks", shape: MAINNET, blocks: 100, tools: FAST },
};
