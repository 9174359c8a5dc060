import { tmpdir } from "node:os";
import { join } from "node:path";
import { openStorage, type Storage } from "../storage/storage.ts";
import { ChainLake } from "./chain-lake.ts";
import { Workshop } from "./workshop.ts";

/** A warehouse: the chains in one directory or bucket prefix. */
export class Lake {
  readonly storage: Storage;
  readonly workshop: Workshop;
  readonly #chains = new Map<number, ChainLake>();

  constructor(storage: Storage, workshop: Workshop) {
    this.storage = storage;
    this.workshop = workshop;
  }

  /** A reader keeps its temporary files outside the lake, which it may have no right to write. */
  static async open(location: string, access: "read" | "write", modelMemoryMb?: number): Promise<Lake> {
    const storage = await openStorage(location);
    if (access === "write") await storage.checkWritable();
    return new Lake(
      storage,
      new Workshop(access === "write" ? storage.scratchRoot : readerScratchRoot(), modelMemoryMb),
    );
  }

  async chainIds(): Promise<number[]> {
    const folders = await this.storage.folders("_meta/");
    return folders
      .flatMap((name) => /^chain_id=(\d+)$/.exec(name)?.[1] ?? [])
      .map(Number)
      .sort((a, b) => a - b);
  }

  /** The chain as it is now. */
  chain(chainId: number): Promise<ChainLake> {
    if (!this.#chains.has(chainId)) this.#chains.set(chainId, new ChainLake(this.storage, this.workshop, chainId));
    return this.#chains.get(chainId)!.refresh();
  }

  async close(): Promise<void> {
    await this.workshop.close();
    this.storage.close();
  }
}

const readerScratchRoot = (): string => join(tmpdir(), `varve-${process.getuid?.() ?? "user"}`);
