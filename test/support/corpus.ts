// Real blocks from `../shared/corpus`.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { SHARED } from "./needs.ts";

export const corpusPath = (name: string) => join(SHARED, "corpus/blocks", `${name}.json.gz`);

/** `{ chainId, block, receipts, traceBlock?, callTraces? }` for a name such as `ethereum/47218`. */
export const recorded = (name: string) => JSON.parse(gunzipSync(readFileSync(corpusPath(name))).toString());

export const corpusChains = () => readdirSync(join(SHARED, "corpus/blocks"));

export const corpusNames = (chain: string) =>
  readdirSync(join(SHARED, "corpus/blocks", chain)).map((file) => `${chain}/${file.split(".")[0]}`);
