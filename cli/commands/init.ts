import { writeFileSync } from "node:fs";
import { dirname, relative } from "node:path";
import { codeOf, UsageError } from "../../lib/errors.ts";
import type { Context } from "../context.ts";
import { contractsOfFlags } from "../contracts.ts";

const EXAMPLE_CONTRACTS = `    # scope: all                 # or contracts: keep only their logs, with the transactions and blocks that hold them
    # contracts:                 # each ABI's events become tables, such as decoded_vault_deposit
    #   vault:
    #     address: "0x83F20F44975D03b1b09e64809B757c47f942BEeA"    # or a list
    #     abi: [./abi/v1.json, { file: ./abi/v2.json, from_block: 19000000 }]
    #   weth: { address: "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2", symbol: WETH, decimals: 18, wrapper: true }`;

const template = (
  id: string,
  contracts: string,
): string => `# Flags beat the environment, which beats this file. \${NAME} is an environment variable: keep keys there.
chains:
  - rpc: \${ETH_RPC_URL}          # or a list, for fail-over
    ${id}
    # finality: finalized        # or safe, or a number of confirmations
    # traces: false
    # start: 0                   # the block from which the lake is meant to be complete
    # batches: [{ from: 0, size: 10000 }, { from: 15000000, size: 2000 }]
${contracts}

# lake: ./warehouse              # or s3://bucket/prefix
# models: ./models               # your own SQL models, and the CSV or Parquet files that they read
# kafka: localhost:9092          # without it, varve run pipes the stages directly
# registry: http://localhost:8081
# db: \${DATABASE_URL}            # the manifest in Postgres
# served: { window_days: 30 }    # varve run also keeps balances and recent rows in Postgres
`;

export default async function ({ flags }: Context): Promise<void> {
  const file = flags.config ?? "varve.yaml";
  const abi = flags.abi ? `, abi: ${JSON.stringify(flags.abi.map((path) => relative(dirname(file), path)))}` : "";
  const named = contractsOfFlags(flags.contract ?? [], flags.abi);
  const contracts = named.length
    ? [
        "    scope: contracts             # keep only these contracts' logs, with the transactions and blocks that hold them",
        "    contracts:",
        ...named.map(({ name, addresses }) => `      ${name}: { address: "${addresses[0]}"${abi} }`),
      ].join("\n")
    : EXAMPLE_CONTRACTS;
  try {
    writeFileSync(
      file,
      template(
        flags.chain ? `id: ${flags.chain}` : "# id: 1                      # otherwise the node says",
        contracts,
      ),
      { flag: "wx" },
    );
  } catch (error) {
    throw codeOf(error) === "EEXIST"
      ? new UsageError(`${file} exists already, and is left as it is. Edit it, or name another with --config.`)
      : error;
  }
  console.log(`Wrote ${file}. Set ETH_RPC_URL, then:\n  varve backfill --dates 2024-01-01:2024-01-02\n  varve run`);
}
