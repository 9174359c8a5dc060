import { parseAddress } from "../../lib/chain/address.ts";
import { UsageError, VarveError } from "../../lib/errors.ts";
import { find, type Sought } from "../../lib/query/find.ts";
import { printable, tableText } from "../../lib/table.ts";
import { storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { parseCount } from "../values.ts";

function soughtOf(text: string): Sought {
  if (/^0x[0-9a-f]{64}$/i.test(text)) return { hash: text.toLowerCase() };
  if (/^0x[0-9a-f]{40}$/i.test(text)) return { address: parseAddress(text) };
  if (/^(0x[0-9a-f]{1,13}|[\d_,.]+[kmb]?)$/i.test(text)) return { number: parseCount(text) };
  throw new UsageError(`"${text}" is not a hash (0x and 64 hex digits), an address (0x and 40) or a block number.`);
}

export default async function (context: Context, { json }: { json?: boolean }, text: string): Promise<void> {
  const sought = soughtOf(text.trim());
  const lakes = await Promise.all((await storedChains(context, false)).map((chain) => chain.lake("read")));
  const found = Object.entries(await find(lakes, sought, context.signal)).filter(([, rows]) => rows.length > 0);
  if (found.length === 0) {
    const held = lakes.map(
      ({ chainId, plan }) =>
        `blocks ${plan.held.map(({ from, to }) => `${from} to ${to}`).join(", ") || "none"} of chain ${chainId}`,
    );
    throw new VarveError(
      `${text} is not in the lake, which holds ${held.join("; ")}. For other blocks, run varve backfill.`,
    );
  }
  if (json) return console.log(JSON.stringify(Object.fromEntries(found), null, 2));
  for (const [title, rows] of found) {
    const fields = Object.entries(rows[0]!).filter(([, value]) => value !== null);
    const isOne = title === "block" || title === "transaction";
    const body =
      isOne && rows.length === 1
        ? fields
            .map(([name, value]) => `  ${name.padEnd(25)} ${printable(String(value)).replace(/^(.{130}).+/, "$1…")}\n`)
            .join("")
        : tableText(Object.keys(rows[0]!), rows.map(Object.values));
    console.log(`${title.replaceAll("_", " ")}\n${body}`);
  }
}
