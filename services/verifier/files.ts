import pMap from "p-map";
import { sha256OfFile } from "../../lib/digest.ts";
import { codeOf, OutageError } from "../../lib/errors.ts";
import { type ChainLake, namedFiles } from "../../lib/lake/chain-lake.ts";
import { partsOf } from "../../lib/lake/cover.ts";
import type { Day } from "../../lib/lake/records.ts";
import type { Finding } from "./finding.ts";

/** Each file that a record names is there with its SHA-256, and the date's table folders hold no other. */
export async function checkFiles(lake: ChainLake, day: Day): Promise<Finding[]> {
  const { dt } = day;
  const pieces = [...partsOf(day, lake.settings.batches), ...day.slices];
  const named = namedFiles(day);
  const damaged = await pMap(
    named,
    async ([table, file]): Promise<Finding[]> => {
      const fault = await lake.storage
        .fetch(file.key, file.sha256, true)
        .then(sha256OfFile)
        .then(
          (sha256) => sha256 !== file.sha256 && "does not match its checksum",
          (error) =>
            error instanceof OutageError
              ? Promise.reject(error)
              : codeOf(error) === "ENOENT"
                ? "is missing"
                : "does not match its checksum",
        );
      const { from, to } = pieces.find(({ files }) => files[table] === file) ?? day.span!;
      return fault
        ? [
            {
              dt,
              text: `${file.key} ${fault}`,
              ...(table.startsWith("raw_") ? { refetch: { from, to } } : { rebuild: table }),
            },
          ]
        : [];
    },
    { concurrency: 4 },
  );
  const settled = Object.keys(day.partitions).filter((table) => !day.placing.includes(table));
  const present = await pMap(settled, (table) => lake.storage.list(`${lake.folder(table, dt)}/`), { concurrency: 4 });
  const strays = present.flat().filter(({ key }) => !named.some(([, file]) => file.key === key));
  return [...damaged.flat(), ...strays.map(({ key }) => ({ dt, text: `${key} is not in the manifest`, remove: key }))];
}
