import { decodedContractCreations } from "../../schemas/decoded.ts";
import { rawTraces, rawTransactions } from "../../schemas/raw.ts";
import { builtIn, type Decoder, placeOf, transactionAt } from "./decoder.ts";

export const creationsDecoder: Decoder = {
  ...builtIn(decodedContractCreations, 2),
  inputs: [rawTransactions.name, rawTraces.name],
  traceFilter: "trace_type = 'create'",
  decode(block, output) {
    for (const { trace_type, status, transaction_index, trace_index, from_addr, to_addr } of block.traces) {
      if (trace_type !== "create" || status === 0 || to_addr === null || transaction_index === null) continue;
      const place = placeOf(block, transactionAt(block, transaction_index));
      output.row(decodedContractCreations, { ...place, trace_index, contract: to_addr, creator: from_addr });
    }
    for (const transaction of block.hasTraces && block.header.trace_count !== null ? [] : block.transactions) {
      const { contract_address: contract, from_addr: creator, status } = transaction;
      if (contract === null || status === 0) continue;
      output.row(decodedContractCreations, { ...placeOf(block, transaction), trace_index: null, contract, creator });
    }
  },
};
