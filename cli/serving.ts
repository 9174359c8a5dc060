import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";

/** Serves until the command ends, and resolves to the URL. `chains` is asked again for each request. */
export async function serveConsole(context: Context, chains: () => Promise<readonly Chain[]>): Promise<string> {
  const [{ openConsole }, { Monitor }, { probesOf }] = await Promise.all([
    import("../services/console/console.ts"),
    import("../services/console/monitor.ts"),
    import("./probes.ts"),
  ]);
  const monitors = new WeakMap<Chain, InstanceType<typeof Monitor>>();
  const monitorOf = (chain: Chain) => {
    if (!monitors.has(chain)) monitors.set(chain, new Monitor(() => probesOf(context, chain), chain.entry.id));
    return monitors.get(chain)!;
  };
  const { host = "127.0.0.1", port = 0 } = context.flags;
  const { url, close } = await openConsole({ host, port, monitors: async () => (await chains()).map(monitorOf) });
  context.defer(close);
  return url;
}

/** Serves the console, /metrics and /healthz beside a long-running command that was given `--port`. */
export async function servePage(context: Context, chains: readonly Chain[]): Promise<void> {
  if (context.flags.port === undefined) return;
  const url = await serveConsole(context, async () => chains);
  (await import("../lib/log.ts")).log.info({ url }, `The console is at ${url}`);
}
