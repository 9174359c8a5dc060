// The baseline. Both of its libraries are varve's own dependencies, so there is nothing to install.
import { fileURLToPath } from "node:url";
import { measure } from "../support/measure.mjs";
import { countRows } from "../support/output.mjs";

const SCRIPT = fileURLToPath(new URL("ethers-script.mjs", import.meta.url));

/** Measures an export of blocks `from` to `to`, the end excluded. */
export const runEthers = ({ url, from, to, folder }) =>
  measure(process.execPath, [SCRIPT, url, from, to], { cwd: folder });

export const countEthers = (folder) => countRows(folder, (dataset) => `${dataset}.parquet`);
