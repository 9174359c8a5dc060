import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";
export async function servePage(_c: Context, _k: readonly Chain[]): Promise<void> {}
