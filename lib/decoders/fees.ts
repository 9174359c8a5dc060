import { decodedTransactionFees } from "../../schemas/decoded.ts";
import { rawBlocks, rawTransactions } from "../../schemas/raw.ts";
import { builtIn, type Decoder, type Transaction } from "./decoder.ts";

/** Jovian changed the formula, and its receipts are those with a footprint scalar; Mantle has only the new one. Deposits pay none. */
function operatorFee({ extra, gas_used }: Transaction): bigint {
  if (!extra?.includes("operatorFee")) return 0n;
  const {
    operatorFeeScalar = 0,
    operatorFeeConstant = 0,
    daFootprintGasScalar,
    tokenRatio,
    sourceHash,
  } = JSON.parse(extra);
  if (sourceHash) return 0n;
  const scaled = BigInt(gas_used) * BigInt(operatorFeeScalar);
  return (
    ((daFootprintGasScalar ?? tokenRatio) === undefined ? scaled / 1_000_000n : scaled * 100n) +
    BigInt(operatorFeeConstant)
  );
}

/** One rule serves every family: a part that a chain does not charge is absent from its rows. */
export const feesDecoder: Decoder = {
  ...builtIn(decodedTransactionFees, 1),
  inputs: [rawBlocks.name, rawTransactions.name],
  decode({ header, transactions }, output) {
    const basePrice = BigInt(header.base_fee_per_gas ?? 0);
    for (const transaction of transactions) {
      const { gas_used, gas_price, blob_gas_used, blob_gas_price, l1_fee } = transaction;
      const gas = BigInt(gas_used);
      // On Celo a fee may be paid in a token, and then none is paid in the chain's coin.
      const price = transaction.extra?.includes('"feeCurrency"') ? 0n : BigInt(gas_price);
      const execution = gas * price;
      // A system transaction pays nothing, whatever the base fee.
      const base = price < basePrice ? execution : gas * basePrice;
      const blob = blob_gas_used === null ? 0n : BigInt(blob_gas_used) * BigInt(blob_gas_price!);
      const operator = operatorFee(transaction);
      const others = blob + operator + (l1_fee === null ? 0n : BigInt(l1_fee));
      const executionText = `${execution}`;
      output.row(decodedTransactionFees, {
        block_number: header.block_number,
        block_timestamp: header.block_timestamp,
        transaction_index: transaction.transaction_index,
        transaction_hash: transaction.transaction_hash,
        from_addr: transaction.from_addr,
        to_addr: transaction.to_addr,
        status: transaction.status,
        gas_used,
        gas_price,
        execution_fee: executionText,
        base_fee: `${base}`,
        tip: `${execution - base}`,
        blob_fee: blob ? `${blob}` : "0",
        l1_fee: l1_fee ?? "0",
        operator_fee: operator ? `${operator}` : "0",
        total_fee: others ? `${execution + others}` : executionText,
      });
    }
  },
};
