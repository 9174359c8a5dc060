import { decodedUserOperations } from "../../schemas/decoded.ts";
import { builtIn, type Decoder, LOG_INPUTS, placeOf, transactionAt } from "./decoder.ts";
import { knownEvent } from "./known-event.ts";

/** Anyone can emit the event, so only these addresses, which are the same on every chain, count. */
const ENTRY_POINTS = new Map([
  ["0x5ff137d4b0fdcd49dca30c7cf57e578a026d2789", "0.6"],
  ["0x0000000071727de22e5e9d8baf0edac6f37da032", "0.7"],
  ["0x4337084d9e255ff0702461cf8895ce9e3b5ff108", "0.8"],
  ["0x433709009b8330fda32311df1c2afa402ed8d009", "0.9"],
]);

const operation = knownEvent<[string, string, string, string, boolean, string, string]>(
  "UserOperationEvent",
  "0x49628fd1471006c1482da88028e9ce4dbb080b815c9b0344d39e5a8e6ec1419f",
  "bytes32!,address!,address!,uint256,bool,uint256,uint256",
);

export const userOperationsDecoder: Decoder = {
  ...builtIn(decodedUserOperations, 1),
  inputs: LOG_INPUTS,
  logFilter: `topic0 = '${operation.topic0}'`,
  decode(block, output) {
    for (const log of block.logs) {
      const version = log.topic0 === operation.topic0 && ENTRY_POINTS.get(log.address);
      if (!version) continue;
      const values = operation.read(log);
      if (!values) {
        output.undecoded(log);
        continue;
      }
      const [user_op_hash, sender, paymaster, nonce, success, actual_gas_cost, actual_gas_used] = values;
      const transaction = transactionAt(block, log.transaction_index);
      output.row(decodedUserOperations, {
        ...placeOf(block, transaction),
        log_index: log.log_index,
        entry_point: log.address,
        entry_point_version: version,
        user_op_hash,
        sender,
        paymaster: BigInt(paymaster) ? paymaster : null,
        bundler: transaction.from_addr,
        nonce,
        success,
        actual_gas_cost,
        actual_gas_used,
      });
    }
  },
};
