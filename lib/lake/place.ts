import pMap from "p-map";
import { type ChainLake, filesOf, isStaged } from "./chain-lake.ts";
import type { Day } from "./records.ts";

async function placeTable(lake: ChainLake, day: Day, table: string): Promise<void> {
  const folder = lake.folder(table, day.dt);
  const files = Object.entries(day.partitions[table]?.files ?? {}).filter(([, { key }]) => key);
  const wanted = new Set(files.map(([name]) => `${folder}/${name}`));
  const surplus = (await lake.storage.list(`${folder}/`)).filter(({ key }) => !wanted.has(key));
  const staged = files.flatMap(([name, file]) => (isStaged(file) ? [[name, file.key]] : []));
  if (staged.length > 0) await lake.storage.place(folder, Object.fromEntries(staged));
  // A writer that slept here must not remove what others have published since.
  if (surplus.length > 0 && (await lake.reread(day.dt)).epoch === day.epoch)
    await lake.storage.remove(surplus.map(({ key }) => key));
}

/** Removes what was staged in earlier epochs and is not named any more. A sleeping writer may add to that meanwhile. */
async function sweep(lake: ChainLake, day: Day): Promise<void> {
  const named = new Set(filesOf(day).map(({ key }) => key));
  const folder = `${lake.folder("_open", day.dt)}/`;
  const isRubbish = (key: string): boolean =>
    !named.has(key) && Number.parseInt(key.slice(folder.length), 10) < day.epoch;
  for (let round = 0; round < 2 && day.epoch > 0; round++) {
    const rubbish = (await lake.storage.list(folder)).map(({ key }) => key).filter(isRubbish);
    if (rubbish.length === 0) return;
    await lake.storage.remove(rubbish);
  }
}

/**
 * The second half of a publication: copies the staged files, which readers use until then, to the tables' folders.
 * Any writer may do it, also twice: the staged files go when it is done, so a late copy fails and overwrites nothing.
 */
export async function place(lake: ChainLake, day: Day): Promise<void> {
  // First, in case the writer that ended an earlier publication died before it had swept.
  await sweep(lake, day);
  await pMap(day.placing, (table) => placeTable(lake, day, table), { concurrency: 8, stopOnError: false }).catch(
    (failed: AggregateError) => {
      throw failed.errors[0];
    },
  );
  const placed = await lake.commit(day.dt, (current) => {
    if (current.epoch !== day.epoch) return undefined;
    const next = structuredClone({ ...current, epoch: day.epoch + 1, placing: [] });
    for (const [table, { files }] of Object.entries(next.partitions)) {
      for (const [name, file] of Object.entries(files)) file.key &&= `${lake.folder(table, day.dt)}/${name}`;
    }
    return next;
  });
  if (placed) await sweep(lake, placed);
}
