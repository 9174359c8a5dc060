import { decodedTransfers } from "../../schemas/decoded.ts";
import { rawTraces } from "../../schemas/raw.ts";
import type { Catalog, Table } from "../catalog/catalog.ts";
import { isContractsTable } from "../catalog/tables.ts";
import { hasOldLayout, hasScope, hasSurplus, isDecoded, needsDecoding, staleTables } from "./freshness.ts";
import { modelInputs } from "./model-inputs.ts";
import { emptyPartition, partitionFiles } from "./partitions.ts";
import type { Contract, DataFile, Day, Partition, Piece } from "./records.ts";
import { canScan } from "./scanning.ts";

export type Status = "pending" | "running" | "done" | "failed";

interface Standing {
  /** Whether it was built from what the lake holds, though that itself may await a backfill. */
  isFresh: boolean;
  isFailed?: boolean;
  /** For a model: whether building would change it now. It is not waiting for a failed input. */
  isBuildable?: boolean;
}

/** How one date's tables stand. Each answer is worked out when it is first asked for, since most never are. */
export class Statuses {
  readonly #day: Day;
  readonly #catalog: Catalog;
  /** A published date's parts, or an open one's slices. */
  readonly #pieces: readonly Piece[];
  /** Kept only during one question, since a copy for each date of a long history would add up. */
  #known?: Map<string, Standing>;
  #hasScope?: boolean;
  #counts?: Record<Status, number>;
  #failed?: string[];
  #needsBuilding?: boolean;
  #needsRewriting?: boolean;

  constructor(day: Day, catalog: Catalog, pieces: readonly Piece[]) {
    this.#day = day;
    this.#catalog = catalog;
    this.#pieces = pieces;
  }

  #standing(name: string, table: Table): Standing {
    const partition = this.#day.partitions[name];
    const { model } = table;
    if (table.layer === "raw") return { isFresh: partition?.built !== undefined };
    if (!model) {
      const isListed = partition ? partition.version === table.version : table.contract !== undefined;
      return { isFresh: isListed && this.#pieces.every((piece) => isDecoded(piece, name, this.#catalog)) };
    }
    const isUsable = (input: string): boolean => !this.#catalog.tables.has(input) || this.#standingOf(input).isFresh;
    if (!model.inputs.every(isUsable)) return { isFresh: false };
    const inputs = modelInputs(model, this.#day, this.#catalog);
    const [isFresh, isFailed] = [partition?.built?.inputs === inputs, partition?.failure?.inputs === inputs];
    return { isFresh, isFailed, isBuildable: !isFailed && (!isFresh || partition!.failure !== undefined) };
  }

  #asking<Answer>(ask: () => Answer): Answer {
    if (this.#known) return ask();
    this.#known = new Map();
    try {
      return ask();
    } finally {
      this.#known = undefined;
    }
  }

  #standingOf(name: string): Standing {
    return this.#asking(() => {
      if (!this.#known!.has(name)) this.#known!.set(name, this.#standing(name, this.#catalog.tables.get(name)!));
      return this.#known!.get(name)!;
    });
  }

  get #unscanned(): Contract[] {
    return this.#catalog.coverage.unscanned(this.#day.span?.to ?? -1);
  }

  /** Whether a table would have other rows if a factory turns out to have earlier children. */
  #awaitsChildren(name: string, factories = this.#unscanned): boolean {
    if (factories.length === 0) return false;
    const { contract, model } = this.#catalog.tables.get(name) ?? {};
    if (model) return model.inputs.some((input) => this.#awaitsChildren(input, factories));
    if (name === decodedTransfers.name) return factories.some((each) => this.#catalog.tokens.special.includes(each));
    return isContractsTable(name) || (contract !== undefined && factories.includes(contract));
  }

  /** That of each contract's table that is not among `listed`. */
  get ofUnlisted(): Status {
    this.#hasScope ??=
      this.#pieces.every((piece) => hasScope(piece, this.#catalog)) &&
      (this.#catalog.settings.scope === "all" || this.#unscanned.length === 0);
    return this.#hasScope ? "done" : "pending";
  }

  /** Nothing while the date is open, or for a table that it neither has nor should have. */
  of(name: string): Status | undefined {
    const { span, partitions, placing } = this.#day;
    if (!span) return undefined;
    // Traces that were paid for stay when they are switched off. A derived table that is no longer defined goes.
    if (!this.#catalog.tables.has(name)) return partitions[name] && (name === rawTraces.name ? "done" : "pending");
    if (placing.includes(name)) return "running";
    const { isFresh, isFailed } = this.#standingOf(name);
    return isFailed ? "failed" : isFresh && !this.#awaitsChildren(name) ? this.ofUnlisted : "pending";
  }

  /** A table's partition, also where the record leaves it out for having no rows. */
  partition(name: string): Partition | undefined {
    const [day, table] = [this.#day, this.#catalog.tables.get(name)];
    const isEmpty = !day.partitions[name] && day.span && table?.contract && this.#standingOf(name).isFresh;
    return isEmpty ? emptyPartition(day, table.version) : day.partitions[name];
  }

  /** The decoded tables that some piece lacks, or has from other inputs. */
  get undecoded(): Set<string> {
    return new Set(this.#pieces.flatMap((piece) => [...staleTables(piece, this.#catalog)]));
  }

  /** Each table's status, but for those of contracts that are known to have no rows. */
  get listed(): Map<string, Status> {
    const { span, partitions, placing } = this.#day;
    const awaiting = this.#unscanned.flatMap((contract) => this.#catalog.tablesOf(contract));
    const names = span
      ? [...this.#catalog.fixed, ...Object.keys(partitions), ...placing, ...this.undecoded, ...awaiting]
      : [];
    const statuses = this.#asking(() => [...new Set(names)].map((name) => [name, this.of(name)] as const));
    return new Map(statuses.filter((entry): entry is [string, Status] => entry[1] !== undefined));
  }

  get counts(): Record<Status, number> {
    if (this.#counts) return this.#counts;
    const { tables } = this.#catalog;
    const counts = { done: 0, pending: 0, running: 0, failed: 0 };
    let unlisted = this.#day.span ? tables.size : 0;
    for (const [name, status] of this.listed) {
      counts[status]++;
      if (tables.has(name)) unlisted--;
    }
    counts[this.ofUnlisted] += unlisted;
    this.#counts = counts;
    return counts;
  }

  get failed(): string[] {
    const { partitions } = this.#day;
    this.#failed ??= Object.keys(partitions).filter((name) => partitions[name]!.failure && this.of(name) === "failed");
    return this.#failed;
  }

  /** Whether a model should be built now. A file in an older layout is written again while the date is in hand. */
  shouldCurate(name: string, retries: boolean): boolean {
    const { isFresh, isFailed, isBuildable } = this.#standingOf(name);
    if (isFailed) return retries;
    const files = Object.values(this.#day.partitions[name]?.files ?? {});
    return isBuildable || (isFresh && files.some((file) => hasOldLayout(file, name, this.#catalog)));
  }

  #hasWork(name: string): boolean {
    const table = this.#catalog.tables.get(name);
    if (!table) return name !== rawTraces.name;
    return table.layer === "decoded" ? !this.#standingOf(name).isFresh : this.#standingOf(name).isBuildable === true;
  }

  /** Whether there is anything to decode, curate or drop. */
  get needsBuilding(): boolean {
    const { span, partitions } = this.#day;
    const names = (): string[] => (span ? [...this.#catalog.fixed, ...Object.keys(partitions)] : []);
    const needsScanning = (piece: Piece): boolean =>
      this.#catalog.contracts.factories.some((factory) => canScan(this.#catalog, factory, piece));
    this.#needsBuilding ??=
      this.#pieces.some((piece) => needsScanning(piece) || needsDecoding(piece, this.#catalog)) ||
      this.#asking(() => names().some((name) => this.#hasWork(name)));
    return this.#needsBuilding;
  }

  /** Whether it has files in an older layout, or rows of contracts that have been removed. */
  get needsRewriting(): boolean {
    const { span, partitions } = this.#day;
    const catalog = this.#catalog;
    const isOld = ([table, file]: [string, DataFile]): boolean => hasOldLayout(file, table, catalog);
    this.#needsRewriting ??=
      this.#pieces.some((piece) => hasSurplus(piece, catalog) || Object.entries(piece.files).some(isOld)) ||
      (span !== undefined && partitionFiles(partitions).some(isOld));
    return this.#needsRewriting;
  }
}
