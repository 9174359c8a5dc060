import type { Block, TraceRow, TransactionRow } from "../../schemas/raw.ts";
import type { Family } from "./families.ts";
import { IncompleteError } from "./incomplete.ts";
import { address, decimal, hex, int, type Json, list, maybe, type Reply, uint64 } from "./reply.ts";

/** One frame in the shape of `trace_block`, into which the call tracer's tree is flattened. */
type Frame = Json;

const CALL_TRACER_TYPES: Record<string, string> = { create: "create", create2: "create", selfdestruct: "suicide" };

function flatten(call: Json, transactionPosition: number, traceAddress: number[], frames: Frame[]): void {
  const callType = String(call.type).toLowerCase();
  const children = list(call.calls ?? []);
  frames.push({
    type: CALL_TRACER_TYPES[callType] ?? "call",
    action: { ...call, callType },
    result: call,
    error: call.error,
    subtraces: children.length,
    traceAddress,
    transactionPosition,
  });
  for (const [index, child] of children.entries())
    flatten(child, transactionPosition, [...traceAddress, index], frames);
}

function framesOf({ traceBlock, callTraces }: Reply, block: Block, executed: readonly TransactionRow[]): Frame[] {
  if (!callTraces) return list(traceBlock);
  const frames: Frame[] = [];
  for (const [position, item] of list(callTraces).entries()) {
    const owner = item?.txHash
      ? block.transactions.find((row) => row.transaction_hash === item.txHash)
      : executed[position];
    if (!owner || !item?.result) throw new IncompleteError("its traces do not belong to its transactions");
    flatten(item.result, owner.transaction_index, [], frames);
  }
  return frames;
}

/** Printable ASCII, since a revert reason is whatever a contract chose. */
const plain = (text: Json): string =>
  String(text)
    .replace(/[^!-~]+/g, " ")
    .slice(0, 1000)
    .trim() || "unknown";

export function traceRows(reply: Reply, block: Block, family: Family): TraceRow[] {
  const { header, transactions } = block;
  const executed = transactions.filter((row) => !family.isOutsideRoots?.(row, header));
  const roots = new Set<number | null>();
  /** Whether the last frame at each depth failed, or lies under one that did. */
  const failed: boolean[] = [];
  const rows = framesOf(reply, block, executed).map((frame, index): TraceRow => {
    const { action, result, type } = frame;
    const path = list(frame.traceAddress).map(int);
    const owner = maybe(frame.transactionPosition, (position) => transactions[int(position)]);
    const isForeign =
      owner === undefined || (frame.transactionHash && frame.transactionHash !== owner?.transaction_hash);
    if ((isForeign && type !== "reward") || (frame.blockHash ?? header.block_hash) !== header.block_hash) {
      throw new IncompleteError("its traces belong to another fork");
    }
    const inTransaction = type === "reward" ? null : owner;
    if (path.length === 0) roots.add(inTransaction?.transaction_index ?? null);
    failed[path.length] = Boolean(frame.error) || (path.length > 0 && failed[path.length - 1]!);
    const executes = type === "call" || type === "create";
    return {
      block_number: header.block_number,
      block_hash: header.block_hash,
      block_timestamp: header.block_timestamp,
      transaction_index: inTransaction?.transaction_index ?? null,
      transaction_hash: inTransaction?.transaction_hash ?? null,
      trace_index: index,
      trace_address: JSON.stringify(path),
      subtraces: int(frame.subtraces),
      trace_type: plain(type),
      call_type: type === "call" ? maybe(action.callType, plain) : null,
      reward_type: maybe(action.rewardType, plain),
      from_addr: maybe(action.from ?? action.address, address),
      to_addr: maybe((action.to ?? action.refundAddress ?? action.author ?? result?.address) || null, address),
      value: maybe(action.value ?? action.balance, decimal) ?? (executes ? "0" : null),
      gas: executes ? maybe(action.gas, uint64) : null,
      gas_used: executes ? maybe(result?.gasUsed, uint64) : null,
      input: executes ? hex(action.input ?? action.init ?? "0x") : null,
      output: executes ? maybe(result?.output ?? result?.code ?? (frame.error ? null : "0x"), hex) : null,
      error: frame.error ? plain(frame.error) : null,
      status: failed[path.length] ? 0 : 1,
    };
  });
  const untraced = executed.find((row) => row.gas_used > 0 && !roots.has(row.transaction_index));
  if (untraced) throw new IncompleteError(`transaction ${untraced.transaction_index} has no trace`);
  return rows;
}
