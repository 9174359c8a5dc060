import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { UsageError } from "../lib/errors.ts";
import { Lake } from "../lib/lake/lake.ts";
import { log } from "../lib/log.ts";
import type { Database } from "../lib/manifest/database.ts";
import type { Broker, KafkaOptions } from "../lib/topics/broker.ts";
import type { Config } from "./config.ts";
import { kafkaSettings } from "./kafka-settings.ts";
import { parseMemory } from "./values.ts";
import { expand, loadVariables } from "./variables.ts";

/** The flags that several commands share. */
export interface Flags {
  config?: string;
  rpc?: string[];
  chain?: number;
  lake?: string;
  kafka?: string;
  registry?: string;
  prefix?: string;
  db?: string;
  rps?: number;
  concurrency?: number;
  finality?: "finalized" | "safe" | number;
  contract?: string[];
  abi?: string[];
  rawOnly?: boolean;
  modelMemory?: number;
  port?: number;
  host?: string;
}

const DEFAULT_CONFIG = "varve.yaml";

/** One command's settings, and the connections that it has opened. Flags beat the environment, which beats the file. */
export class Context {
  readonly flags: Flags;
  readonly config?: Config;
  readonly signal: AbortSignal;
  readonly #closers: (() => unknown)[] = [];
  readonly #opened = new Map<string, Promise<unknown>>();

  constructor(flags: Flags, config: Config | undefined, signal: AbortSignal) {
    this.flags = flags;
    this.config = config;
    this.signal = signal;
  }

  static async load(flags: Flags, signal: AbortSignal): Promise<Context> {
    const file = flags.config ?? (existsSync(DEFAULT_CONFIG) ? DEFAULT_CONFIG : undefined);
    if (file === undefined) return new Context(flags, undefined, signal);
    await loadVariables(join(dirname(file), ".env"));
    log.level = process.env.LOG_LEVEL?.toLowerCase() ?? log.level;
    return new Context(flags, (await import("./config.ts")).readConfig(file), signal);
  }

  /** Runs at the end, in the reverse order of these calls, also if another fails. */
  defer(close: () => unknown): void {
    this.#closers.push(close);
  }

  async close(): Promise<void> {
    const close = this.#closers.pop();
    try {
      await close?.();
    } finally {
      if (close) await this.close();
    }
  }

  #once<Opened extends { close(): unknown } | undefined>(name: string, open: () => Promise<Opened>): Promise<Opened> {
    const openUntilEnd = async (): Promise<Opened> => {
      const opened = await open();
      this.defer(() => opened?.close());
      return opened;
    };
    if (!this.#opened.has(name)) this.#opened.set(name, openUntilEnd());
    return this.#opened.get(name) as Promise<Opened>;
  }

  #setting(flag: string | undefined, variable: string, written: string | undefined): string | undefined {
    return (flag ?? (process.env[variable] || (written && expand(written)))) || undefined;
  }

  get lakeLocation(): string {
    const given = this.#setting(this.flags.lake, "VARVE_LAKE", undefined);
    if (given) return given;
    const written = this.config?.lake && expand(this.config.lake);
    if (!written) return "warehouse";
    return written.includes(":/") ? written : this.config!.pathOf(written);
  }

  get #modelMemoryMb(): number | undefined {
    const variable = process.env.VARVE_MODEL_MEMORY;
    return this.flags.modelMemory ?? (variable ? parseMemory(variable) : this.config?.model_memory);
  }

  lake(access: "read" | "write"): Promise<Lake> {
    return this.#once(`lake ${access}`, () => Lake.open(this.lakeLocation, access, this.#modelMemoryMb));
  }

  get kafkaOptions(): KafkaOptions | undefined {
    const { flags, config } = this;
    const brokers = this.#setting(flags.kafka, "KAFKA_BROKERS", config?.kafka?.brokers);
    if (!brokers) return undefined;
    const registry = this.#setting(flags.registry, "SCHEMA_REGISTRY_URL", config?.registry);
    if (!registry) {
      throw new UsageError("Kafka needs a schema registry. Give its URL with --registry or SCHEMA_REGISTRY_URL.");
    }
    const prefix = this.#setting(flags.prefix, "VARVE_PREFIX", config?.prefix);
    return { brokers, registry, prefix, ...kafkaSettings(config, brokers) };
  }

  broker(): Promise<Broker | undefined> {
    return this.#once("broker", async () => {
      const options = this.kafkaOptions;
      return options && new (await import("../lib/topics/broker.ts")).Broker(options);
    });
  }

  async requireBroker(): Promise<Broker> {
    const broker = await this.broker();
    if (broker) return broker;
    throw new UsageError(
      "This command needs Kafka: give --kafka and --registry, or KAFKA_BROKERS and SCHEMA_REGISTRY_URL. With no broker, use varve run.",
    );
  }

  /** Not yet connected. */
  database(): Promise<Database | undefined> {
    return this.#once("database", async () => {
      const url = this.#setting(this.flags.db, "DATABASE_URL", this.config?.db);
      return url === undefined ? undefined : new (await import("../lib/manifest/database.ts")).Database(url);
    });
  }
}
