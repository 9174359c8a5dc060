import type { BlockRow, TransactionRow } from "../../schemas/raw.ts";
import {
  ARBITRUM_LAYOUTS,
  BERACHAIN_LAYOUTS,
  CELO_LAYOUTS,
  type Layouts,
  MANTLE_LAYOUTS,
  OP_LAYOUTS,
  SCROLL_LAYOUTS,
} from "./layouts.ts";
import type { Check } from "./presets.ts";
import { keccak } from "./rlp.ts";

/** How a group of chains differs from Ethereum. Fees need no entry: they follow from the fields that a receipt has. */
export interface Family {
  checks: readonly Check[];
  /** Transaction types beyond Ethereum's. */
  layouts?: Layouts;
  /** A type that the roots cover but whose payload no node serves, so that its block's transactions root is out of reach. */
  opaqueType?: number;
  /** Whether its headers end with the base fee, so that a field of its own would follow that. */
  hasShortHeader?: boolean;
  /** Whether a block's receipts may be under the root of a later block. */
  settlesLater?: boolean;
  /** Header fields that are hashed after Ethereum's. */
  headerFields?: readonly string[];
  receiptFields?: readonly string[];
  /** Whether the node adds this transaction to the block from outside the roots. */
  isOutsideRoots?(row: TransactionRow, header: BlockRow): boolean;
}

const HEADER = ["header_hash"] as const;
const BODY = ["transactions_root", "transaction_hashes", "receipts_root", "gas_used"] as const;
const ALL = [...HEADER, ...BODY, "withdrawals_root"] as const;

function isStateSync(row: TransactionRow, header: BlockRow): boolean {
  if (row.gas_limit !== "0") return false;
  const place = header.block_number.toString(16).padStart(16, "0") + header.block_hash.slice(2);
  const hash = keccak(Buffer.concat([Buffer.from("matic-bor-receipt-"), Buffer.from(place, "hex")]));
  return row.transaction_hash === `0x${Buffer.from(hash).toString("hex")}`;
}

const op = {
  // From Isthmus on, withdrawalsRoot is a contract's storage root.
  checks: [...HEADER, ...BODY],
  layouts: OP_LAYOUTS,
  receiptFields: [
    ...["depositNonce", "depositReceiptVersion", "operatorFeeScalar", "operatorFeeConstant", "daFootprintGasScalar"],
    ...["l1GasUsed", "l1GasPrice", "l1FeeScalar", "l1BaseFeeScalar", "l1BlobBaseFee", "l1BlobBaseFeeScalar"],
  ],
} satisfies Family;

const families = {
  ethereum: { checks: ALL },
  op,
  mantle: { ...op, layouts: MANTLE_LAYOUTS, receiptFields: [...op.receiptFields, "tokenRatio"] },
  celo: { ...op, layouts: CELO_LAYOUTS, receiptFields: [...op.receiptFields, "baseFee"] },
  arbitrum: {
    checks: ALL,
    hasShortHeader: true,
    layouts: ARBITRUM_LAYOUTS,
    receiptFields: ["gasUsedForL1", "l1BlockNumber"],
  },
  polygon: { checks: ALL, hasShortHeader: true, opaqueType: 0x7f, isOutsideRoots: isStateSync },
  scroll: { checks: ALL, hasShortHeader: true, layouts: SCROLL_LAYOUTS },
  berachain: { checks: ALL, layouts: BERACHAIN_LAYOUTS, headerFields: ["parentProposerPubkey"] },
  hyperevm: { checks: ALL, isOutsideRoots: (row) => row.gas_price === "0" && row.cumulative_gas_used === 0 },
  // These two hash their headers in ways of their own.
  avalanche: { checks: BODY, settlesLater: true, headerFields: ["settledHeight"] },
  fantom: { checks: BODY },
  cosmos: { checks: ["bloom_subset"] },
  zksync: { checks: [] },
} satisfies Record<string, Family>;

export type FamilyName = keyof typeof families;
export const FAMILIES: Record<FamilyName, Family> = families;
