import { createCRC32 } from "hash-wasm";
import { COMPRESSORS, type Compression } from "./compression.ts";

export interface Message {
  /** ASCII. */
  key: string;
  value: Buffer | null;
}

const CASTAGNOLI = 0x82f63b78;
const crc32c = await createCRC32(CASTAGNOLI);
const HEADER_BYTES = 61;
const TRANSACTIONAL = 16;

const zigzag = (value: number): number => (value << 1) ^ (value >> 31);
const varintSize = (value: number): number => Math.max(1, Math.ceil((32 - Math.clz32(zigzag(value))) / 7));

/** Kafka's record batch, format 2: transactional, with no headers, and stamped with the present time. */
export async function encodeBatch(
  messages: readonly Message[],
  producer: { producerId: string; producerEpoch: number; firstSequence: number },
  compression?: Compression,
): Promise<Buffer> {
  const most = messages.reduce((sum, { key, value }) => sum + key.length + (value?.length ?? 0) + 23, HEADER_BYTES);
  let batch = Buffer.allocUnsafe(most);
  let at = HEADER_BYTES;
  function writeVarint(value: number): void {
    let rest = zigzag(value);
    for (; rest > 127; rest >>>= 7) batch[at++] = (rest & 127) | 128;
    batch[at++] = rest;
  }
  for (const [index, { key, value }] of messages.entries()) {
    const valueLength = value?.length ?? -1;
    writeVarint(
      3 + varintSize(index) + varintSize(key.length) + key.length + varintSize(valueLength) + (value?.length ?? 0),
    );
    // No attributes, and no time since the batch's.
    at = batch.writeUInt16BE(0, at);
    writeVarint(index);
    writeVarint(key.length);
    at += batch.write(key, at, "latin1");
    writeVarint(valueLength);
    if (value) batch.set(value, at);
    at += value?.length ?? 0;
    writeVarint(0);
  }
  const compressor = compression && COMPRESSORS[compression];
  if (compressor) {
    batch = Buffer.concat([
      batch.subarray(0, HEADER_BYTES),
      await compressor.compress(batch.subarray(HEADER_BYTES, at)),
    ]);
    at = batch.length;
  }
  const time = BigInt(Date.now());
  batch.fill(0, 0, HEADER_BYTES);
  batch.writeInt32BE(at - 12, 8);
  batch.writeInt8(2, 16);
  batch.writeInt16BE(TRANSACTIONAL | (compressor?.id ?? 0), 21);
  batch.writeInt32BE(messages.length - 1, 23);
  batch.writeBigInt64BE(time, 27);
  batch.writeBigInt64BE(time, 35);
  batch.writeBigInt64BE(BigInt(producer.producerId), 43);
  batch.writeInt16BE(producer.producerEpoch, 51);
  batch.writeInt32BE(producer.firstSequence, 53);
  batch.writeInt32BE(messages.length, 57);
  batch.set(crc32c.init().update(batch.subarray(21, at)).digest("binary"), 17);
  return batch.subarray(0, at);
}
