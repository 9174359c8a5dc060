import { chosenChecks } from "../chain/presets.ts";
import type { Span } from "../spans.ts";
import type { ChainLake } from "./chain-lake.ts";
import { piecesOf } from "./plan.ts";

/** The pieces that have a block whose transactions could not be proved, for want of an unknown type's bytes. */
export function unprovedPieces({ plan, settings }: ChainLake): (Span & { dt: string })[] {
  const isWanted = (number: number): boolean =>
    chosenChecks(settings.rules, number)?.includes("transaction_hashes") ?? true;
  return plan.filled.flatMap((date) =>
    piecesOf(date)
      .filter(({ checks }) => checks.includes("receipts_root") && !checks.includes("transaction_hashes"))
      .filter(({ from, to }) => isWanted(from) && isWanted(to))
      .map(({ from, to }) => ({ dt: date.dt, from, to })),
  );
}

export const unprovedText = (dates: string): string =>
  `Some blocks on ${dates} have a transaction of an unknown type whose bytes the node did not give, so their transactions are marked is_unproved. Their logs are proved. A repair needs a node with eth_getRawTransactionByHash, or a release that knows the type.`;
