import type { Dataset } from "../../schemas/dataset.ts";
import { eventColumns } from "../../schemas/decoded.ts";
import { type EventTable, eventTables } from "../abi/tables.ts";
import { transfersOf } from "../abi/transfers.ts";
import { digest } from "../digest.ts";
import type { Coverage } from "../lake/coverage.ts";
import type { Contract } from "../lake/records.ts";
import { builtIn, type Decoder, LOG_INPUTS, transactionAt } from "./decoder.ts";

export const CONTRACT_DECODER_PREFIX = "contract ";

/** The typed tables of one configured contract's events. */
export function eventsDecoder(contract: Contract, coverage: Coverage): Decoder {
  const { tables, decode } = eventTables(contract);
  const datasetOf = ({ name, event, columns }: EventTable): Dataset => ({
    name,
    doc: `One row per ${event} event of ${contract.name}.`,
    key: ["block_number", "log_index"],
    columns: { ...eventColumns, ...columns },
  });
  const datasets = new Map(tables.map((table) => [table, datasetOf(table)]));
  const addresses = coverage.fingerprint(contract, -1);
  const outputs = [...datasets].flatMap(([table, dataset]) => builtIn(dataset, 1, [table.layouts, addresses]).outputs);
  return {
    id: CONTRACT_DECODER_PREFIX + contract.name,
    version: digest([outputs.map(({ version }) => version), contract.isWrapper]),
    outputs,
    inputs: LOG_INPUTS,
    contract,
    addressesBy: (through) => coverage.fingerprint(contract, through),
    decode(block, output) {
      for (const log of block.logs) {
        const decoded = decode(log);
        if (decoded) {
          output.row(datasets.get(decoded.table)!, {
            block_number: log.block_number,
            block_timestamp: block.header.block_timestamp,
            transaction_hash: transactionAt(block, log.transaction_index).transaction_hash,
            log_index: log.log_index,
            contract: log.address,
            signature: decoded.event.signature,
            ...decoded.values,
          });
        } else if (!transfersOf(log, contract.isWrapper ?? false)?.length) output.undecoded(log);
      }
    },
  };
}
