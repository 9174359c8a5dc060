// Writes what follows from the declarations. With --check it only says what is out of date.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { builtInModels } from "../dist/lib/catalog/catalog.js";
import { RECORD_SCHEMA } from "../dist/schemas/avro.js";
import { SQL_TYPES } from "../dist/schemas/dataset.js";
import { DECODED_DATASETS, eventColumns } from "../dist/schemas/decoded.js";
import { RAW_DATASETS } from "../dist/schemas/raw.js";

const TYPES = { ...SQL_TYPES, hex: "hex", bigint: "256-bit", json: "JSON" };

const events = {
  name: "decoded_&lt;contract&gt;_&lt;event&gt;",
  doc: "One row per event of a configured ABI. These columns come first, then the event's parameters in snake_case.",
  key: ["block_number", "log_index"],
  columns: eventColumns,
};

function tableOf({ name, doc, key, columns }) {
  const rows = Object.entries(columns).map(([column, { kind, nullable, doc, twin, tail }]) => {
    const beside = twin ? ` Also \`${column}_f64\`.` : tail ? ` Also \`${column}_tail\`.` : "";
    return `| \`${column}\` | ${TYPES[kind]}${nullable ? "?" : ""} | ${doc}${beside} |`;
  });
  return [`## ${name}\n\n${doc} Key: ${key.join(", ")}.\n`, "| Column | Type | |", "|---|---|---|", ...rows, ""].join(
    "\n",
  );
}

const modelOf = ({ name, definition, isView }) =>
  `| [\`${name}\`](../models/${name}.sql) | ${isView ? "view" : "table"} | ${definition} |`;

const reference = `# Columns

Generated from \`schemas/\` and \`models/\` by \`npm run generate\`.

Every table also has \`chain_id\` and \`dt\`, which come from a file's path. A \`?\` marks a column that can be null.

| Type | In Parquet | In \`varve query\` | On a topic |
|---|---|---|---|
| hex | lowercase \`0x\` text | text; a checksummed literal matches | string |
| 256-bit | decimal text | \`BIGNUM\`: \`+\`, \`-\` and \`sum\` are exact; \`*\`, \`/\` and \`avg\` give a float | string |
| DECIMAL(38,0), UBIGINT | the same | the same | string |
| JSON | text | text | string |
| TIMESTAMP | the same, UTC | the same | long, in seconds |

An \`_f64\` column is the same number as a float, for data frames. A \`_tail\` column is the value's last four bytes as an
integer, which a look-up scans far faster than text; \`varve query\` shows it only to SQL that names it. Topics carry neither.

${[...RAW_DATASETS, ...DECODED_DATASETS, events].map(tableOf).join("\n")}
## Curated tables and views

| Model | Kind | Definition |
|---|---|---|
${builtInModels().map(modelOf).join("\n")}
`;

const generated = { "record.avsc": `${JSON.stringify(RECORD_SCHEMA, null, 2)}\n`, "../docs/columns.md": reference };
for (const [name, text] of Object.entries(generated)) {
  const file = new URL(name, import.meta.url);
  if (!process.argv.includes("--check")) writeFileSync(file, text);
  else if (!existsSync(file) || readFileSync(file, "utf8") !== text) {
    console.error(`${name} is out of date. Run npm run generate.`);
    process.exitCode = 1;
  }
}
