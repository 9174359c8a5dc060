import { LocalStorage } from "./local.ts";

/** What macOS and Windows leave in a folder that someone has looked at or copied. No key of varve's is like them. */
export const isLitter = (key: string): boolean => /(^|\/)(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$/.test(key);

export interface Listed {
  key: string;
  /** Changes when the content does, where the store says so for free. */
  tag?: string;
}

/** Where a lake's bytes live. Each write is durable when it resolves, and no reader sees half of one. */
export interface Storage {
  /** A directory or an `s3://` URL. */
  readonly location: string;
  /** The local directory under which writers keep their temporary files. */
  readonly scratchRoot: string;
  /** Every key that starts with `prefix`, in its folder or below. */
  list(prefix: string): Promise<Listed[]>;
  /** The names of the folders directly in `folder`. */
  folders(folder: string): Promise<string[]>;
  read(listed: Listed): Promise<string | undefined>;
  /** Writes a key that does not exist yet. Of several writers, exactly one gets `true`. */
  create(key: string, text: string): Promise<boolean>;
  upload(path: string, key: string, sha256: string): Promise<void>;
  /** Copies staged keys into a table's folder, under the given names. */
  place(folder: string, sources: Record<string, string>): Promise<void>;
  remove(keys: readonly string[]): Promise<void>;
  /**
   * A local path to the content. A remote store answers from its cache, unless `isFresh`, and fails with the code ENOENT
   * for an absent key and EBADMSG for other content.
   */
  fetch(key: string, sha256: string, isFresh?: boolean): Promise<string>;
  /** Fails, with the cause, when this store cannot take a writer. */
  checkWritable(): Promise<void>;
  close(): void;
}

export async function openStorage(location: string): Promise<Storage> {
  return /^s3:\/\//i.test(location) ? new (await import("./s3.ts")).S3Storage(location) : new LocalStorage(location);
}
