import { decodedTransfers } from "../../schemas/decoded.ts";
import { TRANSFER_TOPICS, transfersIn, WRAPPER_TOPICS } from "../abi/transfers.ts";
import type { Coverage } from "../lake/coverage.ts";
import { literals } from "../sql.ts";
import { builtIn, type Decoder, LOG_INPUTS, transactionAt } from "./decoder.ts";
import type { Tokens } from "./tokens.ts";

export function transfersDecoder({ special, wrappedCoin, traitsOf }: Tokens, coverage: Coverage): Decoder {
  const topics = [...TRANSFER_TOPICS, ...(wrappedCoin || special.length > 0 ? WRAPPER_TOPICS : [])];
  const traits = special.map((contract) => [coverage.fingerprint(contract, -1), contract.isWrapper, contract.standard]);
  return {
    ...builtIn(decodedTransfers, 2, [wrappedCoin, traits]),
    inputs: LOG_INPUTS,
    logFilter: `topic0 IN (${literals(topics)})`,
    addressesBy: (through) => special.map((contract) => coverage.fingerprint(contract, through)).join(),
    decode(block, output) {
      for (const [at, transfers] of transfersIn(block.logs, traitsOf).entries()) {
        const log = block.logs[at]!;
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
