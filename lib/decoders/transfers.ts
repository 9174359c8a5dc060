import { decodedTransfers } from "../../schemas/decoded.ts";
import { TRANSFER_TOPICS, transfersOf, WRAPPER_TOPICS } from "../abi/transfers.ts";
import type { Contracts } from "../lake/contracts.ts";
import { literals } from "../sql.ts";
import { builtIn, type Decoder, LOG_INPUTS, transactionAt } from "./decoder.ts";

export function transfersDecoder(contracts: Contracts): Decoder {
  const marked = contracts.members.filter(({ contract }) => contract.isWrapper);
  const wrappers = new Map(marked.flatMap(({ since }) => [...since]));
  const topics = [...TRANSFER_TOPICS, ...(wrappers.size ? WRAPPER_TOPICS : [])];
  return {
    ...builtIn(
      decodedTransfers,
      1,
      marked.map(({ contract }) => contracts.fingerprint(contract, -1)),
    ),
    inputs: LOG_INPUTS,
    logFilter: `topic0 IN (${literals(topics)})`,
    addressesBy: (through) => marked.map(({ contract }) => contracts.fingerprint(contract, through)).join(),
    decode(block, output) {
      for (const log of block.logs) {
        const wrapsFrom = wrappers.size > 0 ? wrappers.get(log.address) : undefined;
        const transfers = transfersOf(log, wrapsFrom !== undefined && wrapsFrom <= log.block_number);
        if (!transfers) output.undecoded(log);
        for (const transfer of transfers ?? []) {
          const transaction = transactionAt(block, log.transaction_index);
          // Spelled out, because spreading objects would double the cost of the busiest table.
          output.row(decodedTransfers, {
            block_number: log.block_number,
            block_timestamp: block.header.block_timestamp,
            transaction_index: log.transaction_index,
            transaction_hash: transaction.transaction_hash,
            log_index: log.log_index,
            batch_index: transfer.batch_index,
            standard: transfer.standard,
            contract: log.address,
            from_addr: transfer.from_addr,
            to_addr: transfer.to_addr,
            amount: transfer.amount,
            token_id: transfer.token_id,
            gas_used: transaction.gas_used,
            gas_price: transaction.gas_price,
          });
        }
      }
    },
  };
}
