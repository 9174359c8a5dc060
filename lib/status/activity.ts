import type { Header } from "../chain/node.ts";
import type { Reorg } from "../lake/records.ts";
import type { Rpc } from "../rpc/client.ts";

export const REMEMBERED_REORGS = 50;

/** What this process has seen of a chain, for its console and metrics. */
export interface Activity {
  rpc?: Rpc;
  head?: Header;
  safe?: Header;
  /** Newest first. */
  reorgs: Reorg[];
  reorgCount: number;
  retractedBlocks: number;
  /** By stage: `working`, `standby` while another member has the chain, `waiting` out an outage, or `failed`. */
  stages: Record<string, "working" | "standby" | "waiting" | "failed" | "done">;
}

const activities = new Map<number, Activity>();

export function activityOf(chainId: number): Activity {
  if (!activities.has(chainId)) activities.set(chainId, { reorgs: [], reorgCount: 0, retractedBlocks: 0, stages: {} });
  return activities.get(chainId)!;
}

/** By chain id: every chain that this process has worked on or asked about. */
export const allActivities = (): ReadonlyMap<number, Activity> => activities;
