import pMap from "p-map";
import { codeOf } from "../../lib/errors.ts";
import { sha256OfFile } from "../../lib/files.ts";
import { type ChainLake, namedFiles } from "../../lib/lake/chain-lake.ts";
import { partsOf } from "../../lib/lake/cover.ts";
import type { DataFile, Day } from "../../lib/lake/records.ts";
import { type Finding, remedyFor } from "./finding.ts";

async function faultOf({ storage }: ChainLake, { key, sha256 }: DataFile): Promise<string | undefined> {
  try {
    if ((await sha256OfFile(await storage.fetch(key, sha256, true))) === sha256) return undefined;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return `${key} is missing`;
    // A denied read or a full cache says nothing of the file, and a repair would replace a good one.
    if (codeOf(error) !== "EBADMSG") throw error;
  }
  return `${key} does not match its checksum`;
}

/** The lake's copies of the user's data files. */
export async function checkSeeds(lake: ChainLake): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const seed of lake.settings.seeds) {
    const fault = await faultOf(lake, seed.file);
    if (fault) findings.push({ text: `the data file ${seed.name}: ${fault}`, seed });
  }
  return findings;
}

/** Each file that a record names is there with its SHA-256, and the date's table folders hold no other. */
export async function checkFiles(lake: ChainLake, day: Day): Promise<Finding[]> {
  const { dt } = day;
  const pieces = [...partsOf(day, lake.settings.batches), ...day.slices];
  const named = namedFiles(day);
  const damaged = await pMap(
    named,
    async ([table, file]): Promise<Finding[]> => {
      const text = await faultOf(lake, file);
      if (!text) return [];
      return [{ dt, text, ...remedyFor(table, pieces.find(({ files }) => files[table] === file) ?? day.span!) }];
    },
    { concurrency: 4 },
  );
  const settled = Object.keys(day.partitions).filter((table) => !day.placing.includes(table));
  const present = await pMap(settled, (table) => lake.storage.list(`${lake.folder(table, dt)}/`), { concurrency: 4 });
  const keys = new Set(named.map(([, { key }]) => key));
  const strays = present.flat().filter(({ key }) => !keys.has(key));
  return [...damaged.flat(), ...strays.map(({ key }) => ({ dt, text: `${key} is not in the manifest`, remove: key }))];
}
