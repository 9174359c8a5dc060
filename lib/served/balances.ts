import type { Session } from "../manifest/database.ts";

const ZERO = `0x${"0".repeat(40)}`;
const IS_KNOWN = "has_start AND negative_at IS NULL";

/**
 * `changes` is SQL for `(holder, contract, change, dip, dip_at)`, with each pair once; its parameters start at `$2`.
 * `dip` is the lowest that the change stood at the end of a block, and `dip_at` the first block of those that it sums.
 */
export async function addToBalances(
  session: Session,
  chainId: number,
  changes: string,
  values: unknown[],
): Promise<void> {
  const { rows } = await session.query(
    `WITH changes (holder, contract, change, dip, dip_at) AS (${changes}),
     changed AS (
       INSERT INTO token_balances (chain_id, holder, contract, net_flow, balance)
       SELECT $1, holder, changes.contract, change,
         (SELECT change FROM served_tokens t WHERE chain_id = $1 AND t.contract = changes.contract AND ${IS_KNOWN})
       FROM changes WHERE (change <> 0 OR dip < 0) AND holder <> '${ZERO}'
       ON CONFLICT (chain_id, holder, contract) DO UPDATE
         SET net_flow = token_balances.net_flow + excluded.net_flow, balance = token_balances.net_flow + excluded.balance
       RETURNING ctid, holder, contract, net_flow, balance),
     negative AS (
       UPDATE served_tokens SET negative_at = dips.at
       FROM (
         SELECT contract, min(dip_at) AS at FROM changed JOIN changes USING (holder, contract)
         WHERE balance IS NOT NULL AND dip < 0 AND net_flow - change + dip < 0 GROUP BY 1) AS dips
       WHERE chain_id = $1 AND served_tokens.contract = dips.contract RETURNING dips.contract)
     SELECT (SELECT array_agg(ctid)::text FROM changed WHERE net_flow = 0) AS emptied,
       (SELECT array_agg(contract) FROM negative) AS negative`,
    [chainId, ...values],
  );
  const { emptied, negative } = rows[0];
  if (emptied) await session.query("DELETE FROM token_balances WHERE ctid = ANY($1::tid[])", [emptied]);
  if (negative)
    await session.query("UPDATE token_balances SET balance = NULL WHERE chain_id = $1 AND contract = ANY($2)", [
      chainId,
      negative,
    ]);
}

/** Notes tokens as they are first seen: `[contract, block, whether its start is under the sums]`. */
export async function addTokens(
  session: Session,
  chainId: number,
  tokens: readonly [string, number, boolean][],
): Promise<void> {
  await session.query(
    `INSERT INTO served_tokens SELECT $1, token->>0, (token->>1)::bigint, (token->>2)::boolean
     FROM json_array_elements($2) AS token ON CONFLICT DO NOTHING`,
    [chainId, JSON.stringify(tokens)],
  );
}

/** Undoes the transfers of every block above `number`, and what those blocks told of their tokens. */
export async function rollBackBalances(session: Session, chainId: number, number: number): Promise<void> {
  const changes = `
    SELECT holder, contract, sum(change), 0, 0
    FROM served_transfers, LATERAL (VALUES (from_addr, amount), (to_addr, -amount)) AS sides (holder, change)
    WHERE chain_id = $1 AND block_number > $2 AND moves_balance GROUP BY 1, 2`;
  await addToBalances(session, chainId, changes, [number]);
  await session.query("DELETE FROM served_tokens WHERE chain_id = $1 AND first_block > $2", [chainId, number]);
  await session.query(
    `WITH cleared AS (UPDATE served_tokens SET negative_at = NULL WHERE chain_id = $1 AND negative_at > $2 RETURNING *)
     UPDATE token_balances SET balance = net_flow WHERE chain_id = $1 AND contract IN (SELECT contract FROM cleared WHERE has_start)`,
    [chainId, number],
  );
}

/** Blocks are being passed over, so no token that is known so far has all its transfers under its sums. */
export async function forgetStarts(session: Session, chainId: number): Promise<void> {
  await session.query("UPDATE served_tokens SET has_start = false WHERE chain_id = $1 AND has_start", [chainId]);
  await session.query("UPDATE token_balances SET balance = NULL WHERE chain_id = $1 AND balance IS NOT NULL", [
    chainId,
  ]);
}

/** The tokens whose start is known, and whose balances are null all the same. */
export async function negativeTokens(session: Session, chainId: number): Promise<string[]> {
  const negative =
    "SELECT contract FROM served_tokens WHERE chain_id = $1 AND negative_at IS NOT NULL ORDER BY 1 LIMIT 1000";
  return (await session.query(negative, [chainId])).rows.map(({ contract }) => contract);
}
