import type { FamilyName } from "./families.ts";

export const CHECKS = [
  "header_hash",
  "transactions_root",
  "transaction_hashes",
  "receipts_root",
  "withdrawals_root",
  "gas_used",
  "bloom",
  "bloom_subset",
] as const;

export type Check = (typeof CHECKS)[number];

/** From block `from` on, a batch has `size` blocks. */
export interface Delimiter {
  from: number;
  size: number;
}

export interface Preset {
  name: string;
  family: FamilyName;
  batches: Delimiter[];
  /** Blocks from before a change of client, which get other checks than the family's. */
  early?: { before: number; checks: Check[] };
}

/** `grid(100_000, [4_000_000, 10_000])`: the first size, then each later delimiter. */
const grid = (size: number, ...later: [number, number][]): Delimiter[] =>
  [[0, size] as const, ...later].map(([from, size]) => ({ from, size }));

const chain = (name: string, family: FamilyName, batches = grid(10_000), early?: Preset["early"]): Preset => ({
  name,
  family,
  batches,
  early,
});

export const PRESETS: Record<number, Preset> = {
  1: chain("Ethereum", "ethereum", grid(10_000, [15_000_000, 2_000])),
  3: chain("Ropsten", "ethereum"),
  17000: chain("Holesky", "ethereum"),
  560048: chain("Hoodi", "ethereum"),
  11155111: chain("Sepolia", "ethereum", grid(10_000, [5_000_000, 2_000])),
  10: chain("OP Mainnet", "op", grid(100_000, [105_200_000, 10_000])),
  69: chain("OP Kovan", "op"),
  420: chain("OP Goerli", "op"),
  11155420: chain("OP Sepolia", "op"),
  8453: chain("Base", "op", grid(10_000, [12_000_000, 2_000])),
  84531: chain("Base Goerli", "op"),
  84532: chain("Base Sepolia", "op"),
  130: chain("Unichain", "op"),
  480: chain("World Chain", "op"),
  34443: chain("Mode", "op"),
  57073: chain("Ink", "op"),
  7777777: chain("Zora", "op"),
  42161: chain("Arbitrum One", "arbitrum", grid(50_000), {
    before: 22_207_817,
    checks: ["header_hash", "transactions_root", "bloom"],
  }),
  42170: chain("Arbitrum Nova", "arbitrum", grid(50_000)),
  421614: chain("Arbitrum Sepolia", "arbitrum", grid(50_000)),
  137: chain("Polygon PoS", "polygon", grid(50_000, [14_000_000, 2_000])),
  80001: chain("Polygon Mumbai", "polygon"),
  80002: chain("Polygon Amoy", "polygon"),
  56: chain("BNB Smart Chain", "ethereum", grid(10_000, [5_000_000, 2_000])),
  100: chain("Gnosis", "ethereum", grid(10_000), {
    before: 25_349_537,
    checks: ["transactions_root", "transaction_hashes", "receipts_root", "gas_used"],
  }),
  43114: chain("Avalanche C-Chain", "avalanche"),
  59144: chain("Linea", "ethereum"),
  534352: chain("Scroll", "scroll"),
  324: chain("zkSync Era", "zksync"),
  999: chain("HyperEVM", "hyperevm"),
  250: chain("Fantom Opera", "fantom"),
  146: chain("Sonic", "ethereum"),
  57054: chain("Sonic Blaze", "ethereum"),
  80094: chain("Berachain", "berachain"),
};

export const presetOf = (chainId: number): Preset =>
  PRESETS[chainId] ?? chain(`chain ${chainId}`, "ethereum", grid(5_000));

/** What decides how a chain's blocks are read and proved. */
export interface Rules {
  chainId: number;
  family?: FamilyName;
  /** In place of the family's and the preset's. */
  checks?: Check[];
  traces?: boolean;
}
