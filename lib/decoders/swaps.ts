import type { Row } from "../../schemas/dataset.ts";
import { decodedDexSwaps } from "../../schemas/decoded.ts";
import { literals } from "../sql.ts";
import { builtIn, type Decoder, LOG_INPUTS, type Log, placeOf, transactionAt } from "./decoder.ts";
import { knownEvent } from "./known-event.ts";

type Swap = Omit<Row<typeof decodedDexSwaps>, keyof ReturnType<typeof placeOf> | "log_index" | "pool">;
type V3Values = [string, string, string, string, string, string, number];

const V3_TYPES = "address!,address!,int256,int256,uint160,uint128,int24";
const v2 = knownEvent<[string, string, string, string, string, string]>(
  "Swap",
  "0xd78ad95fa46c994b6551d0da85fc275fe613ce37657fb8d5e3d130840159d822",
  "address!,uint256,uint256,uint256,uint256,address!",
);
const v3 = knownEvent<V3Values>("Swap", "0xc42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67", V3_TYPES);
/** PancakeSwap's v3 adds the protocol's fees. */
const pancake = knownEvent<V3Values>(
  "Swap",
  "0x19b47279256b2a23a1665c810c8d55a1758940ee09377d4f8d26497a3577dc83",
  `${V3_TYPES},uint128,uint128`,
);
const TOPICS: (string | null)[] = [v2.topic0, v3.topic0, pancake.topic0];

function swapOf(log: Log): Swap | undefined {
  const pair = v2.read(log);
  if (pair) {
    const [sender, in0, in1, out0, out1, recipient] = pair;
    const [amount0, amount1] = [`${BigInt(in0) - BigInt(out0)}`, `${BigInt(in1) - BigInt(out1)}`];
    return { protocol: "uniswap_v2", sender, recipient, amount0, amount1, sqrt_price_x96: null, tick: null };
  }
  const pool = v3.read(log) ?? pancake.read(log);
  if (!pool) return undefined;
  const [sender, recipient, amount0, amount1, sqrt_price_x96, , tick] = pool;
  return { protocol: "uniswap_v3", sender, recipient, amount0, amount1, sqrt_price_x96, tick };
}

export const swapsDecoder: Decoder = {
  ...builtIn(decodedDexSwaps, 1),
  inputs: LOG_INPUTS,
  logFilter: `topic0 IN (${literals(TOPICS as string[])})`,
  decode(block, output) {
    for (const log of block.logs) {
      if (!TOPICS.includes(log.topic0)) continue;
      const swap = swapOf(log);
      const place = placeOf(block, transactionAt(block, log.transaction_index));
      if (swap)
        output.row(decodedDexSwaps, Object.assign(place, swap, { log_index: log.log_index, pool: log.address }));
      else output.undecoded(log);
    }
  },
};
