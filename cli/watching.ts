import { log } from "../lib/log.ts";
import { allTroubles, keepPinging } from "../lib/trouble.ts";
import type { Context } from "./context.ts";

/** Time to flush what does not need the service that is away. */
const GRACE_MS = 5000;

/** For a command that stays up. The node and Kafka are asked all the time anyway, and show their own trouble. */
export async function watchServices(context: Context, stores: boolean): Promise<void> {
  const database = stores ? await context.database() : undefined;
  if (database) context.defer(keepPinging("database", database.name, () => database.ping()));
  if (stores && /^s3:/i.test(context.lakeLocation)) {
    const ping = async (): Promise<unknown> => (await context.lake("read")).storage.list("_meta/ping");
    context.defer(keepPinging("lake", `The lake ${context.lakeLocation}`, ping));
  }
  // A client may wait minutes for a server that says nothing. Not to wait with it is as safe as any crash.
  function leaveIfHeldUp(): void {
    const trouble = allTroubles().find(({ service }) => service !== "node");
    if (!trouble) return void setTimeout(leaveIfHeldUp, 500);
    log.warn(`Stopping without waiting any longer; nothing is lost. ${trouble.text}`);
    process.exit(0);
  }
  context.signal.addEventListener("abort", () => setTimeout(leaveIfHeldUp, GRACE_MS));
}
