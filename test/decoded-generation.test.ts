import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { DECODER_GENERATION } from "../lib/decoders/decoder.ts";

/** For each decoder, the hash of its code at each generation. */
const PINNED = {
  creations: { 1: "6d49f2e903f7", 2: "cf7b0859eecd" },
  events: { 1: "b82fe873fc25" },
  fees: { 1: "46d7ce77bd0d" },
  swaps: { 1: "176aef946f9c" },
  transfers: { 1: "144c66ed06ca", 2: "b884809330ee" },
  "user-operations": { 1: "50e0c865aa76" },
};

const SHARED = ["decoders/decoder"];
const ABI = [...SHARED, "abi/decode", "abi/words", "abi/event"];
const USES = {
  creations: SHARED,
  events: [...ABI, "abi/tables", "abi/columns"],
  fees: SHARED,
  swaps: [...ABI, "decoders/known-event"],
  transfers: [...ABI, "abi/transfers", "decoders/tokens"],
  "user-operations": [...ABI, "decoders/known-event"],
};

const sourceOf = (name: string) => readFileSync(new URL(`../lib/${name}.ts`, import.meta.url), "utf8");
/** Without comments, layout and the generation numbers themselves. */
const codeOf = (name: string) => sourceOf(name).replace(/^\s*(\/\/|\/?\*|export const DECODER_GENERATION).*|\s/gm, "");

test("every decoder is pinned", () => {
  const files = readdirSync(new URL("../lib/decoders", import.meta.url)).map((file) => file.replace(".ts", ""));
  expect(Object.keys(USES)).toEqual(files.filter((name) => /\bbuiltIn,/.test(sourceOf(`decoders/${name}`))));
});

test.each(Object.keys(USES))("the code of the %s decoder is that of its generation", (name) => {
  const generation = Number(/builtIn\(\s*\w+,\s*(\d+)/.exec(sourceOf(`decoders/${name}`))[1]);
  const code = [`decoders/${name}`, ...USES[name]].map(codeOf).join();
  expect(
    hash("sha256", code).slice(0, 12),
    "Lakes rebuild a table only when its generation changes. If any row can differ, raise it and DECODER_GENERATION, and pin the new hash under it. If none can, replace the pin.",
  ).toBe(PINNED[name][generation]);
  expect(generation).toBeLessThanOrEqual(DECODER_GENERATION);
});
