export type { Block, BlockRow, LogRow, TraceRow, TransactionRow } from "../schemas/raw.ts";
export type { BlockRef } from "./chain/node.ts";
export { DroppedBlockError } from "./consumer/cursor.ts";
export type { DecodedLog } from "./consumer/decoding.ts";
export type { Start } from "./consumer/start.ts";
export type { Status } from "./consumer/status.ts";
export { type ContractFilter, type StreamEvent, type SubscribeOptions, subscribe } from "./consumer/subscribe.ts";
export { FencedError, OutageError, UsageError, VarveError } from "./errors.ts";
export type { KafkaOptions } from "./topics/broker.ts";
