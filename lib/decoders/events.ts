import type { Dataset } from "../../schemas/dataset.ts";
import { eventColumns } from "../../schemas/decoded.ts";
import { type Contract as Abis, type DecodedEvent, type EventTable, eventTables } from "../abi/tables.ts";
import { transfersOf } from "../abi/transfers.ts";
import { digest } from "../digest.ts";
import type { Contracts } from "../lake/contracts.ts";
import type { Coverage } from "../lake/coverage.ts";
import type { Contract } from "../lake/records.ts";
import {
  builtIn,
  DECODER_GENERATION,
  type Decoder,
  LOG_INPUTS,
  type Log,
  type Output,
  type Source,
  transactionAt,
} from "./decoder.ts";
import type { Tokens } from "./tokens.ts";

export const CONTRACT_DECODER_PREFIX = "contract ";

interface Known {
  contracts: Contracts;
  coverage: Coverage;
  tokens: Tokens;
}

/** The typed tables of one configured contract's events, and of `births`, the events of its factory. */
export function eventsDecoder(contract: Contract, births: Abis, { contracts, coverage, tokens }: Known): Decoder {
  const [own, ofFactory] = [eventTables(contract), eventTables(births)];
  const tables = [...own.tables, ...ofFactory.tables];
  const datasetOf = ({ name, event, columns }: EventTable): Dataset => ({
    name,
    doc: `One row per ${event} event of ${contract.name}.`,
    key: ["block_number", "log_index"],
    columns: { ...eventColumns, ...columns },
  });
  const datasets = new Map(tables.map((table) => [table, datasetOf(table)]));
  const addresses = coverage.fingerprint(contract, -1);
  const outputs = [...datasets].flatMap(([table, dataset]) => builtIn(dataset, 1, [table.layouts, addresses]).outputs);

  function write(block: Source, log: Log, decoded: DecodedEvent, output: Output): void {
    output.row(datasets.get(decoded.table)!, {
      block_number: log.block_number,
      block_timestamp: block.header.block_timestamp,
      transaction_hash: transactionAt(block, log.transaction_index).transaction_hash,
      log_index: log.log_index,
      contract: log.address,
      signature: decoded.event.signature,
      ...decoded.values,
    });
  }

  return {
    id: CONTRACT_DECODER_PREFIX + contract.name,
    version: digest([outputs.map(({ version }) => version), contract.isWrapper, contract.standard, DECODER_GENERATION]),
    outputs,
    inputs: LOG_INPUTS,
    contract,
    addressesBy: (through) => coverage.fingerprint(contract, through),
    decode(block, output) {
      for (const log of block.logs) {
        const birth =
          contract.factory && contracts.creatorsOf(log).includes(contract) ? ofFactory.decode(log) : undefined;
        if (birth) write(block, log, birth, output);
        if (own.tables.length === 0 || (contract.factory && !contracts.ownersOf(log).includes(contract))) continue;
        const decoded = own.decode(log);
        if (decoded) write(block, log, decoded, output);
        else if (!transfersOf(log, tokens.traitsOf(log))?.length) output.undecoded(log);
      }
    },
  };
}
