import type { ChainLake } from "../lake/chain-lake.ts";
import type { Status } from "../lake/freshness.ts";

export interface PartitionRef {
  dataset: string;
  dt: string;
  error?: string;
}

export const partitionsWith = (lake: ChainLake, wanted: Status["status"]): PartitionRef[] =>
  lake.plan.dates.flatMap(({ dt, day, statuses }) =>
    Object.entries(statuses).flatMap(([dataset, { status }]) =>
      status === wanted ? { dataset, dt, error: day.partitions[dataset]?.failure?.reason } : [],
    ),
  );
