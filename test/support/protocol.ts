// A small protocol that uses every kind of setting: a token, a factory, a quiet contract, a model and a data file.
import { id, zeroPadValue } from "ethers";
import { Chain, transferLog } from "./chain.ts";
import { folder } from "./cli.ts";
import { projectAt, ZERO } from "./project.ts";

const address = (number: number) => `0x${number.toString(16).padStart(40, "a")}`;
export const [TOKEN, OTHER, FACTORY, QUIET, USER] = [1, 2, 3, 4, 5].map(address) as string[];

/** A child is born in every fifth block, and logs two blocks later. */
export function protocolLogs(number: number) {
  const child = address(0x100 + number - (number % 5));
  const birth = { address: FACTORY, topics: [id("Created(address)"), zeroPadValue(child, 32)], data: "0x" };
  return [
    number % 8 === 1 ? [transferLog(TOKEN, ZERO, USER, 10n ** 30n + BigInt(number))] : [],
    number % 3 === 0 ? [transferLog(OTHER, ZERO, USER, number)] : [],
    number % 5 === 0 ? [birth] : [],
    number % 5 === 2 ? [transferLog(child, ZERO, USER, number)] : [],
  ].filter((logs) => logs.length > 0);
}

/** Four blocks a date, so the token logs on every other one. */
export const protocolChain = () => new Chain({ seed: 13, blocksPerDay: 4, logsOf: protocolLogs });

const ENTRIES = {
  token: `{ address: ${TOKEN}, abi: token.abi, decimals: 18 }`,
  other: `{ address: ${OTHER}, abi: token.abi }`,
  quiet: `{ address: ${QUIET}, abi: token.abi }`,
  pool: `{ factory: { address: ${FACTORY}, event: "event Created(address indexed child)", parameter: child }, abi: token.abi }`,
};

export const protocolYaml = (scope: string, names = Object.keys(ENTRIES)) =>
  `models: models\nchains:\n  - scope: ${scope}\n    batches: { from: 0, size: 6 }\n    contracts:\n${names.map((name) => `      ${name}: ${ENTRIES[name]}\n`).join("")}`;

export const protocolProject = (scope: string, names?: string[]) =>
  projectAt(
    folder({
      "varve.yaml": protocolYaml(scope, names),
      "token.abi": ["Transfer", "Approval"]
        .map((name) => `event ${name}(address indexed from, address indexed to, uint256 value)`)
        .join("\n"),
      "models/rates.csv": "rate\n3\n",
      "models/minted.sql": `-- inputs: decoded_token_transfer, rates, dim_contract_metadata\n-- key: dt
        SELECT sum(value) AS minted, any_value(rate) AS rate, (SELECT count(*) FROM dim_contract_metadata) AS known
        FROM rates LEFT JOIN decoded_token_transfer ON true`,
    }),
  );

/** Questions whose answers do not depend on when or how a lake was written. */
export const QUESTIONS = [
  "FROM raw_transactions ORDER BY block_number, transaction_index",
  "FROM decoded_transfers ORDER BY block_number, log_index",
  "FROM decoded_pool_transfer ORDER BY block_number, log_index",
  "FROM decoded_quiet_transfer",
  "FROM minted ORDER BY dt",
  "FROM dim_contract_metadata ORDER BY contract",
  "SELECT * EXCLUDE (_inserted_timestamp) FROM ez_monthly_activity ORDER BY ALL",
  "SELECT dataset, dt FROM warehouse_loads ORDER BY ALL",
  "SELECT dataset, dt, from_block, to_block, row_count, checksum, decoder_version, status FROM warehouse_manifest ORDER BY ALL",
];

/** One result for all the questions, as a list of each one's rows. */
export const together = (questions: string[]) =>
  `SELECT ${questions.map((sql, at) => `(SELECT list(answer) FROM (${sql}) answer) AS q${at}`)}`;
export const ALL_QUESTIONS = together(QUESTIONS);
