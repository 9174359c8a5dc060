import type { ChainLake } from "../lake/chain-lake.ts";
import type { Status } from "../lake/statuses.ts";

export interface FailedPartition {
  dataset: string;
  dt: string;
  error: string;
}

export const failedPartitions = ({ plan }: ChainLake): FailedPartition[] =>
  plan.dates.flatMap(({ dt, day, statuses }) =>
    statuses.failed.map((dataset) => ({ dataset, dt, error: day.partitions[dataset]!.failure!.reason })),
  );

export function countPartitions({ plan }: ChainLake): Record<Status, number> {
  const total = (status: Status): number => plan.dates.reduce((sum, { statuses }) => sum + statuses.counts[status], 0);
  return { done: total("done"), pending: total("pending"), running: total("running"), failed: total("failed") };
}
