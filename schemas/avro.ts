import { type Column, type Kind, required } from "./dataset.ts";
import { rawBlocks, rawLogs, rawTraces, rawTransactions } from "./raw.ts";

/** Large numbers travel as decimal text, since many Avro libraries read a `long` into a float. */
const AVRO_TYPES: Partial<Record<Kind, string>> = { int: "long", timestamp: "long", bool: "boolean" };

const SAFE = {
  doc: "This block and all before it are final.",
  columns: { block_number: required("int", "safeHeight."), block_hash: required("hex", "Hash of that block.") },
};

function fieldOf([name, { kind, nullable, doc }]: [string, Column]): object {
  const type = AVRO_TYPES[kind] ?? "string";
  const explained = kind === "timestamp" ? `${doc} In seconds since 1970.` : doc;
  return nullable ? { name, doc: explained, type: ["null", type], default: null } : { name, doc: explained, type };
}

const kinds = { transaction: rawTransactions, log: rawLogs, trace: rawTraces, block: rawBlocks, safe: SAFE };

/** The value of every record. The namespace is the topics' format version. */
export const RECORD_SCHEMA = {
  type: "record",
  namespace: "varve.v1",
  name: "Record",
  doc: "Exactly one field is set: the one that the key's first part names.",
  fields: Object.entries(kinds).map(([kind, { doc, columns }]) => {
    const name = kind[0]!.toUpperCase() + kind.slice(1);
    return {
      name: kind,
      type: ["null", { type: "record", name, doc, fields: Object.entries(columns).map(fieldOf) }],
      default: null,
    };
  }),
};
