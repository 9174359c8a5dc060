import { COMPATIBILITY, SchemaRegistry, SchemaType } from "@kafkajs/confluent-schema-registry";
import { RECORD_SCHEMA } from "../../schemas/avro.ts";
import type { Block, BlockRow, LogRow, TraceRow, TransactionRow } from "../../schemas/raw.ts";
import { emittedOf } from "../chain/events.ts";
import type { BlockRef } from "../chain/node.ts";
import { messageOf, OutageError, UsageError, VarveError } from "../errors.ts";
import { hostOf, keepUrlSecret, unescapeUrl } from "../secrets.ts";
import { expectAnswer } from "../trouble.ts";
import { backoffMs, sleep } from "../waiting.ts";
import { keysOf } from "./keys.ts";
import type { Message } from "./record-batch.ts";

export interface Envelope {
  transaction: TransactionRow | null;
  log: LogRow | null;
  trace: TraceRow | null;
  block: BlockRow | null;
  safe: { block_number: number; block_hash: string } | null;
}

/** The avsc type behind a registered schema. Used directly, since the client's own calls are asynchronous per record. */
interface AvroType {
  name?: string;
  encode(value: Envelope, buffer: Buffer, at: number): number;
  decode(buffer: Buffer, at: number): { value: Envelope; offset: number };
}

export interface Encoder {
  block(block: Block): Message[];
  safe(block: BlockRef): Message;
}

const FRAME_BYTES = 5;
const SLAB_BYTES = 2 ** 20;
const REGISTER_ATTEMPTS = 6;
const SCHEMA = { type: SchemaType.AVRO, schema: JSON.stringify(RECORD_SCHEMA) } as const;
const statusOf = (error: unknown): number | undefined => (error as { status?: number }).status;

function encoderOf(type: AvroType, id: number): Encoder {
  let slab = Buffer.allocUnsafe(0);
  let used = 0;
  function encode(envelope: Envelope): Buffer {
    const end = type.encode(envelope, slab, used + FRAME_BYTES);
    if (end < 0) {
      slab = Buffer.allocUnsafe(Math.max(SLAB_BYTES, slab.length - used - end));
      used = 0;
      return encode(envelope);
    }
    slab[used] = 0;
    slab.writeInt32BE(id, used + 1);
    const value = slab.subarray(used, end);
    used = end;
    return value;
  }
  const none: Envelope = { transaction: null, log: null, trace: null, block: null, safe: null };
  return {
    block({ header, transactions, logs, traces }) {
      const values = [
        ...transactions.map((transaction) => encode({ ...none, transaction })),
        ...logs.map((log) => encode({ ...none, log })),
        ...traces.map((trace) => encode({ ...none, trace })),
        encode({ ...none, block: header }),
      ];
      return keysOf(emittedOf(header)).map((key, at) => ({ key, value: values[at]! }));
    },
    safe: ({ number, hash }) => ({
      key: `safe/${number}/${hash}`,
      value: encode({ ...none, safe: { block_number: number, block_hash: hash } }),
    }),
  };
}

/** Avro in Confluent's framing, with the schemas in a registry. */
export class Codec {
  readonly #registry: SchemaRegistry;
  readonly #label: string;
  readonly #types = new Map<number, AvroType | undefined>();

  constructor(address: string) {
    keepUrlSecret(address);
    const url = URL.parse(address);
    if (!url || !/^https?:$/.test(url.protocol))
      throw new UsageError("--registry (SCHEMA_REGISTRY_URL) must be an http:// or https:// URL.");
    const auth = url.username
      ? { username: unescapeUrl(url.username), password: unescapeUrl(url.password) }
      : undefined;
    const middlewares = [
      () => ({
        prepareRequest: async (next: () => Promise<{ enhance(extras: object): unknown }>) =>
          (await next()).enhance({ timeout: 10_000 }),
      }),
    ];
    this.#label = hostOf(address);
    this.#registry = new SchemaRegistry({
      host: url.origin + url.pathname.replace(/\/$/, ""),
      auth,
      retry: { retries: 1 },
      middlewares: middlewares as never,
    });
  }

  #asked<Value>(request: Promise<Value>): Promise<Value> {
    return expectAnswer("registry", `The schema registry at ${this.#label}`, request);
  }

  #explain(error: unknown): Error {
    const failure = `The schema registry at ${this.#label}: ${messageOf(error).replace(/\.$/, "").slice(0, 300)}.`;
    if ([401, 403].includes(statusOf(error)!))
      return new VarveError(
        `${failure} Give the user and password in SCHEMA_REGISTRY_URL, as https://user:password@host.`,
      );
    if ([409, 422].includes(statusOf(error)!))
      return new VarveError(`${failure} The topic's subject holds a schema that is not varve's. Use another --prefix.`);
    return new OutageError("registry", `${failure} Check --registry or SCHEMA_REGISTRY_URL.`);
  }

  /** Fails unless the registry answers. */
  async check(): Promise<void> {
    await this.#asked(this.#registry.getLatestSchemaId("varve-probe")).catch((error) => {
      if (statusOf(error) !== 404) throw this.#explain(error);
    });
  }

  /** Looked up first, and tried again, since stages that start together register together. */
  async #register(subject: string): Promise<number> {
    let compatibility = COMPATIBILITY.FULL;
    for (let attempt = 1; ; attempt++) {
      try {
        const known = await this.#asked(this.#registry.getRegistryIdBySchema(subject, SCHEMA)).catch(() => undefined);
        return known ?? (await this.#asked(this.#registry.register(SCHEMA, { subject, compatibility }))).id;
      } catch (error) {
        // An operator's own rule for the subject stands.
        compatibility = (/ != (\w+)\)/.exec(messageOf(error))?.[1] as COMPATIBILITY) ?? compatibility;
        if (attempt === REGISTER_ATTEMPTS) throw this.#explain(error);
        await sleep(backoffMs(attempt, 500));
      }
    }
  }

  /** Registers the schema for each topic. Records carry the first one's id, also when the gate copies them. */
  async encoder(topics: readonly string[]): Promise<Encoder> {
    const ids = [];
    for (const topic of topics) ids.push(await this.#register(`${topic}-value`));
    await this.learn(ids[0]!);
    return encoderOf(this.#types.get(ids[0]!)!, ids[0]!);
  }

  /** The id of a value's schema, if that has yet to be fetched. */
  unknownSchema(value: Buffer | null): number | undefined {
    const id = value && value.length > FRAME_BYTES ? value.readInt32BE(1) : undefined;
    return id === undefined || this.#types.has(id) ? undefined : id;
  }

  async learn(id: number): Promise<void> {
    const type = (await this.#asked(this.#registry.getSchema(id)).catch((error) => {
      // The client gives a status also to a failed connection. With none, the schema came and could not be parsed.
      const status = statusOf(error);
      if (id > 0 && status !== 404 && status !== undefined) throw this.#explain(error);
    })) as AvroType | undefined;
    this.#types.set(id, type?.name === `${RECORD_SCHEMA.namespace}.${RECORD_SCHEMA.name}` ? type : undefined);
  }

  /** `undefined` for a value that varve did not write. Its schema must have been learnt. */
  decode(value: Buffer | null): Envelope | undefined {
    if (!value || value.length <= FRAME_BYTES || value[0] !== 0) return undefined;
    try {
      const decoded = this.#types.get(value.readInt32BE(1))?.decode(value, FRAME_BYTES);
      return decoded?.offset === value.length ? decoded.value : undefined;
    } catch {
      return undefined;
    }
  }
}
