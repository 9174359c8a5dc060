import { once } from "node:events";
import type { Context } from "../context.ts";
import { chainsToWatch } from "../probes.ts";
import { serveConsole } from "../serving.ts";

export default async function (context: Context): Promise<void> {
  const lake = await context.lake("read");
  // A setting that is wrong is better refused now than shown on the page.
  await Promise.all([context.broker(), context.database()]);
  let stored = String(await lake.chainIds());
  let chains = await chainsToWatch(context);
  const url = await serveConsole(context, async () => {
    // A lake that cannot be listed shows as each chain's error.
    const present = await lake.chainIds().then(String, () => stored);
    if (present !== stored) [stored, chains] = [present, await chainsToWatch(context)];
    return chains;
  });
  console.log(`The console is at ${url}`);
  if (!context.signal.aborted) await once(context.signal, "abort");
}
