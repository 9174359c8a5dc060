import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { expect, test, vi } from "vitest";
import { Cache } from "../lib/storage/cache.ts";
import { folder } from "./support/cli.ts";

test("the cache drops what was used longest ago, and nothing that may be in use", async () => {
  vi.stubEnv("VARVE_CACHE_MB", "3");
  const root = folder();
  const cache = new Cache(root);
  for (const [name, hoursAgo] of Object.entries({ new: 0, recent: 1, old: 2, found: 3, oldest: 4 })) {
    const usedAt = Date.now() / 1000 - hoursAgo * 3600;
    utimesSync(await cache.add(name, (path) => writeFile(path, Buffer.alloc(2 ** 20))), usedAt, usedAt);
  }
  cache.find("found");
  cache.close();
  expect(readdirSync(root).sort()).toEqual(["found", "new", "recent"]);

  await cache.add("large", (path) => writeFile(path, Buffer.alloc(4 * 2 ** 20)));
  cache.close();
  expect(readdirSync(root).sort()).toEqual(["found", "large", "new"]);
});

test("the cache holds nothing of a download that failed or was lost", async () => {
  const root = folder({ emptied: "" });
  const cache = new Cache(root);
  const failing = cache.add("cut", async (path) => {
    writeFileSync(path, "half");
    throw new Error("reset");
  });
  await expect(failing).rejects.toThrow("reset");
  expect(readdirSync(root)).toEqual(["emptied"]);
  expect(cache.find("emptied")).toBeUndefined();
});
