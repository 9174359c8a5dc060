import type { AbiEvent } from "../abi/event.ts";
import type { Finality } from "../chain/node.ts";
import type { Delimiter, Rules } from "../chain/presets.ts";
import type { Span } from "../spans.ts";

/** What `_meta/` holds. A change to these types is a change of the lake's format. */

export interface DataFile {
  /** In the lake; or an absolute local path, until a commit stages it. */
  key: string;
  rows: number;
  bytes: number;
  sha256: string;
  /** Of the rows, so it is the same under any Parquet library. */
  checksum: string;
  /** For a derived file: the fingerprint of all that it was made from. */
  inputs?: string;
}

/** Logs that did not decode, by `<contract>/<topic0>`. */
export interface Undecoded {
  inputs: string;
  counts: Record<string, number>;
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
  /** Under `scope: contracts`, a fingerprint of each contract whose logs are here. */
  holds?: string[];
  /** True when the blocks were found with `eth_getLogs`, so that the absence of other logs is the node's word. */
  isSearched?: boolean;
  isMerged?: boolean;
  storedAt: string;
  /** By decoder. */
  undecoded?: Record<string, Undecoded>;
}

/** A slice, or a part of a published date, with its file for each raw and decoded table. */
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
  failure?: { inputs: string; reason: string };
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
  partitions: Record<string, Partition>;
  /** The tables whose folders have yet to be made to match `partitions`. Any writer finishes the job. */
  placing: string[];
}

export interface Factory {
  addresses: string[];
  event: AbiEvent;
  /** The position, among the event's inputs, of the child's address. */
  parameter: number;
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
  key: string[];
  audits: Record<string, string>;
}

/** A user's CSV or Parquet file, copied into the lake so that every builder and reader sees the same one. */
export interface Seed {
  name: string;
  file: DataFile;
  /** Names and SQL types. */
  columns: Record<string, string>;
}

export interface Settings {
  /** Where they are not the preset's. */
  rules: Pick<Rules, "family" | "checks">;
  /** The newest generation of decoders that has written here. An older release leaves the building to that one. */
  decoders: number;
  batches: Delimiter[];
  scope: "all" | "contracts";
  traces: boolean;
  finality: Finality;
  /** The block from which the lake is meant to be complete. */
  start: number;
  contracts: Contract[];
  models: Model[];
  seeds: Seed[];
}

/** By factory: the block that created each child, and the blocks that have been searched for children. */
export type Children = Record<string, { created: Record<string, number>; scanned: Span[] }>;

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
