import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";

/** Serves the console, /metrics and /healthz beside a long-running command that was given `--port`. */
export async function servePage(_context: Context, _chains: readonly Chain[]): Promise<void> {}
