// Kafka's four codecs. Each library is loaded when a batch first needs it.
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";

export type Compression = "gzip" | "snappy" | "lz4" | "zstd";

interface Compressor {
  /** In a record batch's attributes. */
  id: number;
  compress(bytes: Buffer): Promise<Uint8Array>;
  decompress(bytes: Buffer): Promise<Uint8Array>;
}

/** Java's clients and brokers cut Snappy into blocks behind this header; others write one bare block. */
const XERIAL = { magic: Buffer.from("\x82SNAPPY\0", "latin1"), headerBytes: 16 };

async function unsnappy(bytes: Buffer): Promise<Buffer> {
  const { uncompressSync } = await import("snappy");
  if (!bytes.subarray(0, XERIAL.magic.length).equals(XERIAL.magic)) return uncompressSync(bytes) as Buffer;
  const blocks: Buffer[] = [];
  for (let at = XERIAL.headerBytes; at < bytes.length; at += 4 + bytes.readUInt32BE(at))
    blocks.push(uncompressSync(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at))) as Buffer);
  return Buffer.concat(blocks);
}

const zstd = async () => (await import("@hpcc-js/wasm-zstd")).Zstd.load();

export const COMPRESSORS: Record<Compression, Compressor> = {
  gzip: { id: 1, compress: (bytes) => promisify(gzip)(bytes, { level: 1 }), decompress: promisify(gunzip) },
  snappy: { id: 2, compress: async (bytes) => (await import("snappy")).compress(bytes), decompress: unsnappy },
  lz4: {
    id: 3,
    compress: async (bytes) => (await import("lz4-napi")).compressFrame(bytes),
    decompress: async (bytes) => (await import("lz4-napi")).decompressFrame(bytes),
  },
  zstd: {
    id: 4,
    compress: async (bytes) => (await zstd()).compress(bytes, 1),
    decompress: async (bytes) => (await zstd()).decompress(bytes),
  },
};
