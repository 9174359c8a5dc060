import type { AbiEvent } from "../abi/event.ts";
import type { Standard } from "../abi/transfers.ts";
import type { Finality } from "../chain/node.ts";
import type { Delimiter, Rules } from "../chain/presets.ts";
import type { Span } from "../spans.ts";

/** What `_meta/` holds. A change to these types is a change of the lake's format: see `format.ts`. */

export interface DataFile {
  /** In the lake; or an absolute local path, until a commit stages it; or empty, since no file is kept for no rows. */
  key: string;
  rows: number;
  bytes: number;
  sha256: string;
  /** Of the rows, so it is the same under any Parquet library. */
  checksum: string;
  /** The fingerprint of its columns' physical types and of the Parquet options, where that is known. */
  layout?: string;
  /** For a derived file: the fingerprint of all that it was made from. */
  inputs?: string;
}

/** What a decoder found in a piece, besides the rows in its files. */
export interface DecoderRun {
  inputs: string;
  /** Logs that did not decode, by `<contract>/<topic0>`. */
  counts: Record<string, number>;
  /** For each table that got no row, the `inputs` that its file would have had. */
  empty?: string[];
}

/** Which contracts logged in a piece. The others' tables are empty there whatever their ABIs, and are not listed. */
export interface Census {
  /** The contracts that were looked for, in the form of `Extent.holds`. */
  of: string[];
  /** The number of logs, by a contract's key. */
  logs: Record<string, number>;
}

/** Consecutive blocks of one batch and one date. */
export interface Extent extends Span {
  id: string;
  parentHash: string;
  hash: string;
  /** Of the last block. */
  timestamp: number;
  /** The dates of the blocks on either side, where the writer saw them. */
  dateBefore?: string;
  dateAfter?: string;
  /** The proofs that every stored block passed. */
  checks: string[];
  /** Under `scope: contracts`, the contracts whose logs are here, as `Coverage` names them. */
  holds?: string[];
  /** True when the blocks were found with `eth_getLogs`, so that the absence of other logs is the node's word. */
  isSearched?: boolean;
  isMerged?: boolean;
  storedAt: string;
  /** By decoder. */
  decoded?: Record<string, DecoderRun>;
  census?: Census;
}

/** A slice, or a part of a published date, with a file for each raw table and each decoded one that has rows. */
export interface Piece extends Extent {
  files: Record<string, DataFile>;
}

export interface Partition {
  /** By file name. */
  files: Record<string, DataFile>;
  version: string;
  attempts: number;
  /** Absent while no attempt has succeeded. */
  built?: { at: string; checksum: string; previousChecksum?: string; inputs?: string };
  /** One that `mayPass` lay with the machine, so each new writer tries again. */
  failure?: { inputs: string; reason: string; mayPass?: boolean };
}

/** All that the lake holds of one date. One record commits it all, so a reader never sees a date in two states. */
export interface Day {
  dt: string;
  /** Staged files are named by it. Those of an earlier epoch that no record names are rubbish for good. */
  epoch: number;
  /** Oldest first. They may overlap. */
  slices: Piece[];
  /** Set once the date is published. */
  span?: Span;
  parts: Extent[];
  /** A contract's table is listed only if it has rows, or had some. */
  partitions: Record<string, Partition>;
  /** The tables whose folders have yet to be made to match `partitions`. Any writer finishes the job. */
  placing: string[];
}

/** An event that tells of children. */
export interface Birth {
  addresses: string[];
  /** The keys of the factories whose children emit it too. */
  parents?: string[];
  event: AbiEvent;
  /** The position, among the event's inputs, of the child's address. */
  parameter: number;
  /** The fields that lead from there to it, inside structs. Every element of an array counts. */
  path?: (string | number)[];
}

export interface Factory extends Birth {
  more?: Birth[];
}

export interface Contract {
  name: string;
  addresses: string[];
  fromBlock: number;
  abis: { events: AbiEvent[]; fromBlock: number }[];
  factory?: Factory;
  symbol?: string;
  decimals?: number;
  isWrapper?: boolean;
  /** Set where the user says so, or where its ABI contradicts the shape of its logs. */
  standard?: Standard;
  /** The user's word that it has no log before this block. */
  deployedAt?: number;
}

export interface Model {
  name: string;
  /** The file's name, for messages. */
  source: string;
  /** The whole file, so that line numbers hold. */
  sql: string;
  definition: string;
  isView: boolean;
  inputs: string[];
  /** For the data files of which it sees only a date's rows: the column named after `by`. */
  byDate?: Record<string, string>;
  key: string[];
  audits: Record<string, string>;
}

/** A user's CSV or Parquet file, copied into the lake so that every builder and reader sees the same one. */
export interface Seed {
  name: string;
  file: DataFile;
  /** Names and SQL types. */
  columns: Record<string, string>;
  /** For each word that a model writes after `by`: the column that it means, and a checksum of each date's rows. */
  byDate?: Record<string, { column: string; checksums: Record<string, string> }>;
}

export interface Settings {
  /** Where they are not the preset's. */
  rules: Pick<Rules, "family" | "checks" | "laterChecks">;
  /** The newest generation of decoders that has written here. An older release leaves the building to that one. */
  decoders: number;
  batches: Delimiter[];
  scope: "all" | "contracts";
  traces: boolean;
  /** That of the latest writer, by which readers judge lag. */
  finality: Finality;
  /** The block from which the lake is meant to be complete. */
  start: number;
  contracts: Contract[];
  /** Rises when an address is added or removed, so that a piece can name thousands of contracts by one number. */
  revision: number;
  /** By a contract's key: the revisions that have listed it. Factories are left out, since their children change. */
  listed: Record<string, Span[]>;
  models: Model[];
  seeds: Seed[];
}

/** One of the records that list factories' children, by factory. */
export type ChildList = Record<
  string,
  {
    /** Joined with nothing between them, which parses many times as fast as an array. */
    addresses: string;
    /** The block that created each. */
    blocks: number[];
    /** Blocks that have been searched for children. */
    scanned: Span[];
  }
>;

/** What a node has said of an address: whether it may have a log before a block. */
export type Origins = Record<string, { before: number; hasLogs: boolean }>;

export interface Reorg {
  at: string;
  /** The first block that was retracted, and its hash. */
  number: number;
  hash: string;
  depth: number;
}

/** What a stream leaves in the lake. */
export interface Stream {
  /** Where it first started with no broker. It resumes where the blocks that follow that one end. */
  from?: number;
  /** Renewed while a sink or `varve run` is storing, and cleared when it stops. */
  aliveAt?: string;
  /** The latest, for the console. */
  reorgs: Reorg[];
}

export const emptyDay = (dt: string): Day => ({ dt, epoch: 0, slices: [], parts: [], partitions: {}, placing: [] });
