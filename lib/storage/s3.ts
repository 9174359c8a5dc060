import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, readFileSync } from "node:fs";
import { link, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from "@smithy/core/config";
import pMap from "p-map";
import { digest } from "../digest.ts";
import { UsageError, VarveError } from "../errors.ts";
import { sha256OfFile } from "../files.ts";
import { keepSecret, keepUrlSecret } from "../secrets.ts";
import { backoffMs, sleep } from "../waiting.ts";
import { Cache, cacheRoot } from "./cache.ts";
import { explain, noConditionalWrites, statusOf } from "./s3-failures.ts";
import { isLitter, type Listed, type Storage } from "./storage.ts";

const PART_BYTES = 16 * 2 ** 20;
const AT_ONCE = { concurrency: 16 };
const ATTEMPTS = 6;

function connect(): S3 {
  const { env } = process;
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
  keepSecret(env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN);
  if (endpoint) {
    keepUrlSecret(endpoint);
    if (!/^https?:$/.test(URL.parse(endpoint)?.protocol ?? "")) {
      throw new UsageError("AWS_ENDPOINT_URL must be an http:// or https:// URL.");
    }
  }
  // The SDK is pinned to a release that runs on Node 20.
  env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  return new S3({
    endpoint,
    // The SDK's own search would go on to ask an EC2 instance, which costs a wait everywhere else.
    region:
      env.AWS_REGION ||
      env.AWS_DEFAULT_REGION ||
      loadConfig(
        { ...NODE_REGION_CONFIG_OPTIONS, environmentVariableSelector: () => undefined, default: "us-east-1" },
        NODE_REGION_CONFIG_FILE_OPTIONS,
      ),
    followRegionRedirects: true,
    forcePathStyle: endpoint !== undefined,
    maxAttempts: ATTEMPTS,
    // Other stores refuse AWS's newer checksum headers, and every file has a SHA-256 in its record anyway.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    // Its failures reach the caller, and its warnings would break the lines of the log.
    logger: { debug() {}, info() {}, warn() {}, error() {} },
  });
}

/** S3, or any store that speaks its API and honours `If-None-Match: *`. */
export class S3Storage implements Storage {
  readonly location: string;
  readonly scratchRoot: string;
  readonly #client: S3;
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #cache: Cache;

  constructor(location: string) {
    const [, bucket, prefix = ""] = /^s3:\/\/([\w.-]+)(?:\/+(.*?))?\/*$/i.exec(location) ?? [];
    if (!bucket) {
      throw new UsageError("--lake must have the form s3://bucket/prefix. Credentials go in AWS's variables.");
    }
    this.#bucket = bucket;
    this.#prefix = prefix && `${prefix}/`;
    this.location = `s3://${bucket}${prefix && `/${prefix}`}`;
    this.#client = connect();
    // On one file system, so that an upload enters the cache as a hard link.
    const root = cacheRoot();
    this.scratchRoot = join(root, "tmp");
    this.#cache = new Cache(join(root, "objects"));
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  readonly #fail = (error: unknown): never => {
    throw explain(error, this.location);
  };

  async #pages(prefix: string, Delimiter?: string): Promise<Listed[]> {
    const listed: Listed[] = [];
    const request = { Bucket: this.#bucket, Prefix: this.#prefix + prefix, Delimiter };
    try {
      for await (const page of paginateListObjectsV2({ client: this.#client }, request)) {
        const entries = Delimiter
          ? page.CommonPrefixes?.map(({ Prefix }) => ({ Key: Prefix, ETag: "" }))
          : page.Contents;
        for (const { Key, ETag } of entries ?? [])
          if (!isLitter(Key!)) listed.push({ key: Key!.slice(this.#prefix.length), tag: ETag });
      }
    } catch (error) {
      this.#fail(error);
    }
    return listed;
  }

  list(prefix: string): Promise<Listed[]> {
    return this.#pages(prefix);
  }

  async folders(folder: string): Promise<string[]> {
    return (await this.#pages(folder, "/")).map(({ key }) => key.slice(folder.length, -1));
  }

  async #download(key: string, path: string): Promise<void> {
    const { Body } = await this.#client.getObject(this.#object(key));
    await pipeline(Body as Readable, createWriteStream(path));
  }

  #recordName({ key, tag }: Listed): string {
    return `records/${digest([this.location, key, tag])}`;
  }

  async read(listed: Listed): Promise<string | undefined> {
    const name = this.#recordName(listed);
    try {
      const path = this.#cache.find(name) ?? (await this.#cache.add(name, (to) => this.#download(listed.key, to)));
      return readFileSync(path, "utf8");
    } catch (error) {
      return (error as Error).name === "NoSuchKey" ? undefined : this.#fail(error);
    }
  }

  async create(key: string, text: string): Promise<boolean> {
    for (let attempt = 1; ; attempt++) {
      try {
        const { ETag } = await this.#client.putObject({ ...this.#object(key), Body: text, IfNoneMatch: "*" });
        await this.#cache.add(this.#recordName({ key, tag: ETag }), (path) => writeFile(path, text));
        return true;
      } catch (error) {
        if (statusOf(error) === 412) return false;
        if (statusOf(error) === 501) throw noConditionalWrites(this.location);
        // AWS answers 409 while another write of the key is under way, and that one may yet fail.
        if (statusOf(error) !== 409 || attempt === ATTEMPTS) this.#fail(error);
        await sleep(backoffMs(attempt, 1000));
      }
    }
  }

  /** The partition's folders stay in the name, since DuckDB reads `chain_id` and `dt` from the path. */
  #fileName(key: string, sha256: string): string {
    return `${/chain_id=\d+\/dt=[\d-]+/.exec(key)?.[0] ?? "files"}/${sha256}.parquet`;
  }

  async upload(path: string, key: string, sha256: string): Promise<void> {
    const Body = createReadStream(path, { highWaterMark: 2 ** 20 });
    const params = { ...this.#object(key), Body };
    const upload = new Upload({ client: this.#client, params, partSize: PART_BYTES, queueSize: 2 });
    await upload
      .done()
      .catch(this.#fail)
      .finally(() => Body.destroy());
    await this.#cache.add(this.#fileName(key, sha256), (cached) => link(path, cached));
  }

  async place(folder: string, sources: Record<string, string>): Promise<void> {
    const copy = ([name, key]: [string, string]): Promise<unknown> => {
      const CopySource = `${this.#bucket}/${this.#prefix}${key}`.split("/").map(encodeURIComponent).join("/");
      return this.#client.copyObject({ ...this.#object(`${folder}/${name}`), CopySource });
    };
    await pMap(Object.entries(sources), copy, AT_ONCE).catch(this.#fail);
  }

  /** One by one, since not every store has the call that deletes many. */
  async remove(keys: readonly string[]): Promise<void> {
    await pMap(keys, (key) => this.#client.deleteObject(this.#object(key)), AT_ONCE).catch(this.#fail);
  }

  async fetch(key: string, sha256: string, isFresh = false): Promise<string> {
    const name = this.#fileName(key, sha256);
    const download = async (path: string): Promise<void> => {
      await this.#download(key, path);
      if ((await sha256OfFile(path)) === sha256) return;
      const failure = new VarveError(`${this.location}/${key} does not match its record. Run varve verify --repair.`);
      throw Object.assign(failure, { code: "EBADMSG" });
    };
    return (!isFresh && this.#cache.find(name)) || this.#cache.add(name, download).catch(this.#fail);
  }

  async checkWritable(): Promise<void> {
    const key = `_tmp/${randomUUID()}`;
    await this.create(key, "");
    const isOverwritten = await this.create(key, "");
    await this.remove([key]);
    if (isOverwritten) throw noConditionalWrites(this.location);
  }

  close(): void {
    this.#client.destroy();
    this.#cache.close();
  }
}
