// cryo, from its wheel: as fast as its command line, which does not compile on current Rust.
import { join } from "node:path";
import { measure } from "../support/measure.mjs";
import { countRows } from "../support/output.mjs";
import { pipInstalled } from "./install.mjs";

// Its threads sometimes crash an interpreter that is shutting down, after the work is done.
const FREEZE =
  'import cryo, json, os, sys; cryo.freeze(["blocks", "transactions", "logs"], **json.loads(sys.argv[1])); os._exit(0)';

const tuned = (smallBlocks) => ({
  chunk_size: smallBlocks ? 1000 : 100,
  inner_request_size: smallBlocks ? 1000 : 20,
  compression: ["zstd", "1"],
});
const SETTINGS = {
  defaults: () => ({}),
  tuned,
  // varve keeps every column, and writes hashes and addresses as hex text.
  alike: (smallBlocks) => ({ ...tuned(smallBlocks), hex: true, include_columns: ["all"] }),
};

/** Measures an export of blocks `from` to `to`, the end excluded. `settings` is "defaults", "tuned" or "alike". */
export function runCryo({ url, from, to, folder, settings = "defaults", smallBlocks = false }) {
  const python = join(pipInstalled("cryo", ["cryo==0.3.2"]), "python");
  const options = { rpc: url, blocks: [`${from}:${to}`], output_dir: folder, ...SETTINGS[settings](smallBlocks) };
  return measure(python, ["-c", FREEZE, JSON.stringify(options)], { cwd: folder });
}

export const countCryo = (folder) => countRows(folder, (dataset) => `*__${dataset}__*.parquet`);
