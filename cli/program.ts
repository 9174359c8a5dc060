import { Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../lib/errors.ts";
import {
  parseBlocks,
  parseCount,
  parseDate,
  parseDates,
  parseFinality,
  parseMemory,
  parsePositive,
  parseShard,
} from "./values.ts";

type Parser = (text: string) => unknown;
type Flag = () => Option;

const flag =
  (group: string, names: string, help: string, parse?: Parser, fallback?: unknown): Flag =>
  () => {
    const option = new Option(names, help).helpGroup(`${group}:`);
    const parser = (text: string): unknown => {
      try {
        return parse!(text);
      } catch (error) {
        throw new InvalidArgumentError(messageOf(error));
      }
    };
    return (parse ? option.argParser(parser) : option).default(fallback);
  };
const own = (names: string, help: string, parse?: Parser, fallback?: unknown): Flag =>
  flag("Options", names, help, parse, fallback);
const repeated =
  (make: Flag): Flag =>
  () =>
    make().argParser((text: string, earlier: string[] = []) => [...earlier, text]);
const oneOf =
  (make: Flag, choices: string[]): Flag =>
  () =>
    make().choices(choices);

/** Every command takes these, so that one set of flags serves a whole deployment. */
const CONNECTIONS = [
  repeated(flag("Connections", "--rpc <url>", "the node, http(s) or ws(s); repeat for fail-over (ETH_RPC_URL)")),
  flag("Connections", "--lake <path>", "a directory or s3://bucket/prefix (VARVE_LAKE; default: ./warehouse)"),
  flag("Connections", "--kafka <brokers>", "host:port, with commas between several (KAFKA_BROKERS)"),
  flag("Connections", "--registry <url>", "the schema registry (SCHEMA_REGISTRY_URL)"),
  flag("Connections", "--prefix <name>", "starts every topic and group (VARVE_PREFIX; default: varve)"),
  flag("Connections", "--db <url>", "Postgres (DATABASE_URL)"),
  flag("Connections", "--chain <id>", "which chain, where there are several or no node says", parseCount),
  flag("Connections", "--config <file>", "settings that flags and the environment leave out (default: ./varve.yaml)"),
];
const FETCHING = [
  flag("Node", "--finality <tag>", "finalized (default), safe, or a number of confirmations", parseFinality),
  flag("Node", "--rps <n>", "at most this many calls a second (default: what the node allows)", parsePositive),
  flag("Node", "--concurrency <n>", "at most this many requests at once (default: 32)", parsePositive),
];
const FOLLOWING = [
  own("--from <block>", "where a first start begins (default: after the lake, or at the safe block)", parseCount),
  ...FETCHING,
  flag("Node", "--poll <ms>", "how often to ask for the head", parsePositive, 500),
];
const MODEL_MEMORY = own(
  "--model-memory <size>",
  "a model spills to disk past this (VARVE_MODEL_MEMORY; default: 1GB, less in a small container)",
  parseMemory,
);
const CONTRACTS = [
  repeated(own("--contract <[name=]address>", "keep only this contract's logs, with their transactions and blocks")),
  repeated(own("--abi <file>", "decode --contract's events with this ABI")),
];
const STORING = [own("--raw-only", "leave decoded and curated tables to varve build"), ...CONTRACTS, MODEL_MEMORY];
const PAGE = [
  flag("Console", "--port <n>", "serve the console, /metrics and /healthz", parseCount),
  flag("Console", "--host <address>", "where to listen", undefined, "127.0.0.1"),
];
const UNTIL = own("--until <block>", "exit once this block has been handled as final", parseCount);
const DRY_RUN = own("--dry-run", "say what would be done, and write nothing");

interface Verb {
  group: string;
  summary: string;
  flags?: Flag[];
  examples: string[];
}

const VERBS: Record<string, Verb> = {
  demo: {
    group: "Start",
    summary: "run a local chain with reorgs through the whole pipeline",
    flags: [own("--no-broker", "pipe the stages directly, even where Kafka could run"), ...PAGE],
    examples: ["demo"],
  },
  init: {
    group: "Start",
    summary: "write a commented varve.yaml",
    flags: CONTRACTS,
    examples: ["init", "init --contract vault=0x83F20F44975D03b1b09e64809B757c47f942BEeA --abi vault.json"],
  },
  run: {
    group: "Fill the lake",
    summary: "follow the chain with every stage in one process",
    flags: [
      UNTIL,
      ...FOLLOWING,
      ...STORING,
      own("--serve", "keep the served tier in Postgres too (served: in varve.yaml)"),
      ...PAGE,
    ],
    examples: ["run --rpc $ETH_RPC_URL", "run --kafka localhost:9092 --registry http://localhost:8081 --port 9400"],
  },
  backfill: {
    group: "Fill the lake",
    summary: "fetch final history straight into the lake",
    flags: [
      own("--blocks <A:B>", "blocks from A, with B excluded; also A:+N, A: and :B", parseBlocks),
      own("--dates <D1:D2>", "UTC dates from D1, with D2 excluded; the same forms", parseDates),
      own("--shard <I/N>", "do every Nth batch, starting with the Ith, from 0", parseShard),
      own("--workers <n>", "threads that fetch and prove (default: one a core)", parsePositive),
      DRY_RUN,
      ...STORING,
      ...FETCHING,
      flag("Node", "--max-requests <n>", "stop after this many calls, with progress kept", parsePositive),
      flag("Node", "--patience <seconds>", "give up on a node that fails for this long", parsePositive, 60),
      ...PAGE,
    ],
    examples: ["backfill --blocks 18M:+1000", "backfill --dates 2024-01-01:2024-02-01 --shard 0/4"],
  },
  build: {
    group: "Fill the lake",
    summary: "build pending decoded and curated tables, from the lake alone",
    flags: [
      repeated(own("--dataset <name>", "only this table and its inputs")),
      own("--dates <D1:D2>", "only these dates", parseDates),
      DRY_RUN,
      MODEL_MEMORY,
      ...PAGE,
    ],
    examples: ["build --dry-run", "build --dataset curated_daily_active --dates 2024-03-01:+7"],
  },
  "query <sql>": {
    group: "Ask",
    summary: "run DuckDB SQL on the lake; - reads it from stdin",
    flags: [
      oneOf(own("--format <format>", "how to print the rows", undefined, "table"), ["table", "csv", "json", "parquet"]),
      own("--output <file>", "write to a file"),
      own("--explain", "also say how many partitions and files were read"),
      own("--memory <MB>", "spill to disk past this (default: 600)", parsePositive),
    ],
    examples: ['query "SHOW TABLES"', "query \"FROM ez_monthly_activity WHERE contract = 'vault'\" --format csv"],
  },
  "find <hash|address|number>": {
    group: "Ask",
    summary: "look up a transaction, block or address in the lake",
    flags: [own("--json", "print JSON")],
    examples: ["find 19000000"],
  },
  tail: {
    group: "Ask",
    summary: "print live decoded records and retractions, as JSON lines",
    flags: [
      repeated(own("--contract <name|address>", "only this contract")),
      repeated(own("--abi <file>", "decode --contract's events with this ABI")),
      repeated(own("--event <name>", "only this event, such as Transfer")),
      own("--from <block>", "start here (default: at the next block)", parseCount),
      own("--final", "read the final topic, which has no retractions"),
      UNTIL,
    ],
    examples: ["tail --contract vault --event Deposit"],
  },
  catalog: {
    group: "Ask",
    summary: "print the SQL that gives another engine the same tables",
    flags: [() => oneOf(own("--for <engine>", "the engine"), ["duckdb", "clickhouse"])().makeOptionMandatory()],
    examples: ["catalog --for duckdb | duckdb lake.duckdb"],
  },
  follow: {
    group: "One stage each",
    summary: "node to head topic: proved blocks, tombstones and safe records",
    flags: [UNTIL, ...FOLLOWING, ...PAGE],
    examples: ["follow"],
  },
  gate: {
    group: "One stage each",
    summary: "head topic to final topic",
    flags: [UNTIL, ...PAGE],
    examples: ["gate --chain 1"],
  },
  sink: {
    group: "One stage each",
    summary: "final topic to lake",
    flags: [UNTIL, ...STORING, ...PAGE],
    examples: ["sink --chain 1 --lake s3://bucket/lake"],
  },
  project: {
    group: "One stage each",
    summary: "lake and head topic to the served tier in Postgres",
    flags: [
      UNTIL,
      own(
        "--rebuild",
        "derive the tier again from the lake, while applications go on reading; then exit, unless --until",
      ),
      own("--window <days>", "seed the row tables only this far back", parsePositive),
      ...PAGE,
    ],
    examples: ["project --db $DATABASE_URL", "project --rebuild"],
  },
  status: {
    group: "Operate",
    summary: "heights, lags, missing and failed dates, and what mends each",
    flags: [own("--json", "print JSON"), own("--check", "exit 1 if anything needs mending")],
    examples: ["status --check"],
  },
  console: {
    group: "Operate",
    summary: "serve the status page, /metrics and /healthz",
    flags: [flag("Console", "--port <n>", "the port", parseCount, 9400), PAGE[1]!],
    examples: ["console"],
  },
  verify: {
    group: "Operate",
    summary: "check files against the manifest, and proofs and totals against the files",
    flags: [
      own("--rebuild", "also build again and compare"),
      own("--repair", "fetch or rebuild what is damaged"),
      own("--dates <D1:D2>", "only these dates", parseDates),
      MODEL_MEMORY,
      ...FETCHING,
    ],
    examples: ["verify --dates 2024-03-01:+7", "verify --repair"],
  },
  replay: {
    group: "Operate",
    summary: "store the final topic again, into this lake or a new one",
    flags: [
      () => own("--from-offset <n>", "start at this offset", parseCount)().conflicts(["fromBlock", "fromDate"]),
      () => own("--from-block <n>", "start at this block", parseCount)().conflicts("fromDate"),
      own("--from-date <date>", "start at this UTC date", parseDate),
      own("--group <name>", "its consumer group (default: a new one)"),
      ...STORING,
      ...PAGE,
    ],
    examples: ["replay --from-offset 0 --lake ./copy"],
  },
  rewind: {
    group: "Operate",
    summary: "after a failure of finality, drop everything above a block",
    flags: [
      () => own("--to-block <n>", "the last block to keep", parseCount)().makeOptionMandatory(),
      own("--yes", "do it; without this, only show it"),
    ],
    examples: ["rewind --to-block 19000000 --yes"],
  },
};

/** `perform` gets a command's name, its flags and its argument. */
export function program(
  version: string,
  perform: (name: string, flags: object, argument?: string) => Promise<void>,
): Command {
  const root = new Command("varve").description(
    "Turns an EVM chain into live Kafka topics and a Parquet warehouse of proved, final blocks.",
  );
  // A mistyped flag may carry a key after its equals sign.
  const outputError = (text: string, write: (text: string) => void): void =>
    write(text.replace(/(unknown option '[^=']*)=.*'/, "$1'").replace(/\w+:\/\/[^\s']+/g, "<url>"));
  root.version(version).exitOverride().showHelpAfterError("Add --help for usage.").configureOutput({ outputError });
  for (const [usage, { group, summary, flags = [], examples }] of Object.entries(VERBS)) {
    const command = root.command(usage).helpGroup(`${group}:`).description(summary);
    for (const make of [...flags, ...CONNECTIONS]) command.addOption(make());
    command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  varve ${example}`).join("\n")}`);
    command.action(() => perform(command.name(), command.opts(), command.args[0]));
  }
  return root;
}
