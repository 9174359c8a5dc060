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

/** Where a later block holds the root, `receipts_root` is recorded as `settled_receipts_root`. */
export type Check = (typeof CHECKS)[number] | "settled_receipts_root";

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
  /** Before this time a receipt's `l1Fee` is a part of its gas, and no charge of its own. */
  l1FeeSince?: number;
  /** The token that wraps the chain's own coin, whose deposits and withdrawals are transfers. */
  wrappedCoin?: string;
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
  5000: { ...chain("Mantle", "mantle"), l1FeeSince: 1_776_841_200 },
  5003: { ...chain("Mantle Sepolia", "mantle"), l1FeeSince: 1_774_422_000 },
  42220: chain("Celo", "celo"),
  11142220: chain("Celo Sepolia", "celo"),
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

/** The OP stack has its own at this address on every chain. */
const OP_WRAPPED_COIN = "0x4200000000000000000000000000000000000006";
const WRAPPED_COINS: Record<number, string> = {
  1: "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2",
  3: "0xc778417E063141139Fce010982780140Aa0cD5Ab",
  17000: "0x94373a4919B3240D86eA41593D5eBa789FEF3848",
  11155111: "0xfFf9976782d46CC05630D1f6eBAb18b2324d6B14",
  5000: "0x78c1b0C915c4FAA5FffA6CAbf0219DA63d7f4cb8",
  42161: "0x82aF49447D8a07e3bd95BD0d56f35241523fBab1",
  42170: "0x722E8BdD2ce80A4422E880164f2079488e115365",
  421614: "0x980B62Da83eFf3D4576C647993b0c1D7faf17c73",
  137: "0x0d500B1d8E8eF31E21C99d1Db9A6444d3ADf1270",
  80001: "0x9c3C9283D3e44854697Cd22D3Faa240Cfb032889",
  80002: "0xA5733b3A8e62A8faF43b0376d5fAF46E89B3033E",
  56: "0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c",
  100: "0xe91D153E0b41518A2Ce8Dd3D7944Fa863463a97d",
  43114: "0xB31f66AA3C1e785363F0875A1B74E27b85FD66c7",
  59144: "0xe5D7C2a44FfDDf6b295A15c148167daaAf5Cf34f",
  534352: "0x5300000000000000000000000000000000000004",
  324: "0x5AEa5775959fBC2557Cc8789bC1bf90A239D9a91",
  999: "0x5555555555555555555555555555555555555555",
  250: "0x21be370D5312f44cB42ce377BC9b8a0cEF1A4C83",
  146: "0x039e2fB66102314Ce7b64Ce5Ce3E5183bc94aD38",
  57054: "0x039e2fB66102314Ce7b64Ce5Ce3E5183bc94aD38",
  80094: "0x6969696969696969696969696969696969696969",
};

export function presetOf(chainId: number): Preset {
  const preset = PRESETS[chainId] ?? chain(`chain ${chainId}`, "ethereum", grid(5_000));
  return { ...preset, wrappedCoin: preset.family === "op" ? OP_WRAPPED_COIN : WRAPPED_COINS[chainId] };
}

/** What decides how a chain's blocks are read and proved. */
export interface Rules {
  chainId: number;
  family?: FamilyName;
  /** In place of the family's and the preset's. */
  checks?: Check[];
  /** In order, each in place of what came before. One without `checks` goes back to the family's. */
  laterChecks?: { from: number; checks?: Check[] }[];
  traces?: boolean;
}

/** The checks that the user has chosen for a height, if any. */
export const chosenChecks = ({ checks, laterChecks }: Omit<Rules, "chainId">, number: number): Check[] | undefined =>
  (laterChecks?.findLast(({ from }) => from <= number) ?? { checks }).checks;
