// A small project over the simulated chain, for the tests of the layers above raw.
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Chain, TRANSFER } from "./chain.ts";
import { ask, atEnd, attempt, folder, varve } from "./cli.ts";
import { serve } from "./node.ts";

export const ZERO = `0x${"0".repeat(40)}`;

export function projectAt(cwd: string) {
  const lake = join(cwd, "warehouse");
  return {
    cwd,
    lake,
    varve: (...args: (string | number)[]) => varve(args, { cwd }),
    attempt: (...args: (string | number)[]) => attempt(args, { cwd }),
    ask: (sql: string) => ask(lake, sql),
    write(name: string, content: string | Buffer) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), content);
    },
    /** Copying a lake is far quicker than filling one. */
    copy() {
      const copy = folder();
      cpSync(cwd, copy, { recursive: true });
      return projectAt(copy);
    },
  };
}

export async function nodeOf(chain: Chain) {
  const node = await serve(chain.finalize());
  atEnd(node.close);
  return node;
}

export const dateOf = ({ timestamp }) => new Date(Number(timestamp) * 1000).toISOString().slice(0, 10);

export const feeOf = ({ gasUsed, effectiveGasPrice, blobGasUsed = 0, blobGasPrice = 0 }) =>
  BigInt(gasUsed) * BigInt(effectiveGasPrice) + BigInt(blobGasUsed) * BigInt(blobGasPrice);

/** The simulated chain's transfers, which are all ERC-20, in order. */
export const transfersIn = (receipts) =>
  receipts
    .flatMap(({ logs }) => logs)
    .filter(({ topics }) => topics[0] === TRANSFER)
    .map(({ address, topics, data }) => ({
      token: address,
      from: `0x${topics[1].slice(26)}`,
      to: `0x${topics[2].slice(26)}`,
      amount: BigInt(data),
    }));
