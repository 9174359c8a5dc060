import type { Header } from "../chain/node.ts";
import type { Service } from "../errors.ts";
import type { Reorg } from "../lake/records.ts";
import type { Rpc } from "../rpc/client.ts";
import { troublesOf } from "../trouble.ts";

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

const USERS: Record<Service, string[]> = {
  node: ["follower", "stream"],
  kafka: ["follower", "gate", "sink", "projector"],
  registry: [],
  database: ["projector"],
  lake: ["sink", "stream", "projector"],
};

/** A stage that is held up inside a request does not know it. */
export function stagesOf(chainId: number): Activity["stages"] {
  const heldUp = troublesOf(chainId).flatMap(({ service }) => USERS[service]);
  const stages = Object.entries(activityOf(chainId).stages);
  return Object.fromEntries(
    stages.map(([stage, state]) => [stage, state === "working" && heldUp.includes(stage) ? "waiting" : state]),
  );
}

/** By chain id: every chain that this process has worked on or asked about. */
export const allActivities = (): ReadonlyMap<number, Activity> => activities;
