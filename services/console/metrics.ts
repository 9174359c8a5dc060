import { Counter, Gauge, Registry } from "prom-client";
import { type Activity, stagesOf } from "../../lib/status/activity.ts";
import type { Report } from "../../lib/status/report.ts";
import type { View } from "./monitor.ts";
import type { Reply } from "./server.ts";

/** Each metric's help, then its labels besides `chain`. A name that ends in `_total` is a counter. */
const METRICS = {
  report_ok: ["1 if the latest report on the chain could be made."],
  report_age_seconds: ["The age of the report that this scrape shows."],
  problems: ["Findings that would fail varve status --check."],
  reachable: ["1 if a configured service answered.", "service"],
  head_height: ["The latest block."],
  safe_height: ["The latest final block."],
  lake_height: ["The lake's last block."],
  served_height: ["The served tier's last block."],
  head_age_seconds: ["Time since the latest block's timestamp."],
  safe_age_seconds: ["Time since the latest final block's timestamp."],
  lake_age_seconds: ["Time since the timestamp of the lake's last block."],
  lake_complete: ["1 if the lake holds every block from its start to safeHeight, bar those in flight."],
  consumer_lag_records: ["Offsets between a group and its topic's end.", "group"],
  retention_headroom_seconds: ["Time until retention reaches a group's next record.", "group"],
  partitions: ["Partitions of published dates.", "status"],
  undecoded_logs: ["Logs of a configured contract that its ABI does not decode.", "contract"],
  stage_state: ["1 for the state that a stage of this process is in.", "stage", "state"],
  reorgs_total: ["Reorgs that this process has followed."],
  retracted_blocks_total: ["Blocks that those reorgs retracted."],
  reorg_depth_blocks: ["The deepest known reorg of the last hour, or 0."],
  rpc_requests_total: ["Requests to the node; a batch is one.", "endpoint", "outcome"],
  failed_proofs_total: ["Replies that failed a proof.", "endpoint"],
} satisfies Record<string, [string, ...string[]]>;

/** A value that is not known gives no sample, since 0 would be a height or an age. */
type Add = (name: keyof typeof METRICS, value: number | boolean | null | undefined, ...labels: string[]) => void;

const ageOf = (timestamp?: number | null): number | null =>
  typeof timestamp === "number" ? Math.round(Date.now() / 1000 - timestamp) : null;

function addReport(add: Add, report: Report): void {
  add("problems", report.findings.filter(({ level }) => level === "problem").length);
  for (const [service, answered] of Object.entries(report.reachable)) add("reachable", answered, service);
  for (const place of ["head", "safe", "lake"] as const) {
    add(`${place}_height`, report[`${place}_height`]);
    add(`${place}_age_seconds`, ageOf(report[`${place}_timestamp`]));
  }
  add("served_height", report.served?.height);
  add("lake_complete", report.lake_complete);
  for (const { group, lag, headroom_seconds } of report.topics?.groups ?? []) {
    add("consumer_lag_records", lag, group);
    add("retention_headroom_seconds", headroom_seconds, group);
  }
  for (const [status, amount] of Object.entries(report.partitions)) add("partitions", amount, status);
  for (const [name, logs] of Object.entries(report.undecoded_by_contract)) add("undecoded_logs", logs, name);
}

function addActivity(add: Add, chainId: number, { rpc, reorgCount, retractedBlocks }: Activity): void {
  for (const [stage, state] of Object.entries(stagesOf(chainId))) add("stage_state", 1, stage, state);
  add("reorgs_total", reorgCount);
  add("retracted_blocks_total", retractedBlocks);
  for (const endpoint of rpc?.endpoints ?? []) {
    for (const outcome of ["ok", "refused", "failed"] as const)
      add("rpc_requests_total", endpoint.count(outcome), endpoint.label, outcome);
    add("failed_proofs_total", endpoint.count("failed proofs"), endpoint.label);
  }
}

/** A registry for each scrape, so that no series outlives what it measured. */
export async function metricsOf(views: readonly View[], activities: ReadonlyMap<number, Activity>): Promise<Reply> {
  const registry = new Registry();
  const metrics = new Map<string, Counter | Gauge>();
  for (const [name, [help, ...labels]] of Object.entries(METRICS)) {
    const options = { name: `varve_${name}`, help, labelNames: ["chain", ...labels], registers: [registry] };
    metrics.set(name, name.endsWith("_total") ? new Counter(options) : new Gauge(options));
  }
  const adderFor =
    (chain: number | string): Add =>
    (name, value, ...labels) => {
      if (value === null || value === undefined) return;
      (metrics.get(name) as Gauge).labels(String(chain), ...labels).inc(Number(value));
    };

  for (const { chain_id, report, reported_at, reorgs } of views) {
    const add = adderFor(chain_id ?? "unknown");
    const recent = reorgs.filter(({ at }) => Date.now() - Date.parse(at) < 3_600_000);
    add("report_ok", report !== undefined);
    add("report_age_seconds", ageOf(reported_at));
    add("reorg_depth_blocks", Math.max(0, ...recent.map(({ depth }) => depth)));
    if (report) addReport(add, report);
  }
  for (const [chainId, activity] of activities) addActivity(adderFor(chainId), chainId, activity);
  return { type: registry.contentType, body: await registry.metrics() };
}
