import { UsageError, VarveError } from "../../lib/errors.ts";
import { count, duration, some } from "../../lib/format.ts";
import { type Report, report } from "../../lib/status/report.ts";
import { printable } from "../../lib/table.ts";
import type { Context } from "../context.ts";
import { chainsToWatch, probesOf } from "../probes.ts";

const yesNo = (value: boolean): string => (value ? "yes" : "no");

function heightText(height: number | null, timestamp: number | null, lag: number | null = null, behind = ""): string {
  if (height === null || timestamp === null) return "unknown";
  const time = new Date(timestamp * 1000).toISOString().slice(0, 19).replace("T", " ");
  return lag === null ? `${height}  ${time}` : `${height}  ${time}  ${count(lag, "block")} behind ${behind}`;
}

function* factsOf(status: Report): Generator<[label: string, text: string]> {
  const { topics, served, open_dates, complete } = status;
  yield ["head", heightText(status.head_height, status.head_timestamp)];
  yield ["safe", heightText(status.safe_height, status.safe_timestamp, status.finality_lag, "the head")];
  if (status.lake_height === null) yield ["lake", "empty"];
  else yield ["lake", heightText(status.lake_height, status.lake_timestamp, status.lake_lag, "safe")];
  for (const { group, lag, headroom_seconds } of topics?.groups ?? []) {
    const headroom = headroom_seconds === null ? "" : `, ${duration(Math.max(0, headroom_seconds))} from retention`;
    yield [group, `${count(lag, "record")} behind${headroom}`];
  }
  if (served) yield ["served", `${served.height}, final through ${served.safe_height ?? "no block yet"}`];
  const missing = some(status.missing_dates.filter((dt) => !open_dates.includes(dt))) || "none";
  yield ["dates", `${status.published_dates} published; open: ${some(open_dates) || "none"}; missing: ${missing}`];
  const partitions = Object.entries(status.partitions).map(([name, amount]) => `${amount} ${name}`);
  yield ["partitions", partitions.join(", ")];
  const malformed = status.undecoded.filter(({ name }) => !name).reduce((sum, kind) => sum + kind.count, 0);
  if (malformed > 0) yield ["undecoded", `${count(malformed, "malformed log")} of other contracts; --json lists them`];
  const tier = complete === null ? "" : `; complete: ${yesNo(complete)}`;
  yield ["complete", `lake_complete: ${yesNo(status.lake_complete)}${tier}`];
}

function textOf(status: Report, isOneOfSeveral: boolean): string {
  const lines = [status.name.startsWith("chain") ? `Chain ${status.chain_id}` : `${status.name} (${status.chain_id})`];
  for (const [label, text] of factsOf(status)) lines.push(`  ${label.padEnd(11)} ${text}`);
  for (const { level, text, command } of status.findings) {
    lines.push("", `  ${level}: ${printable(text)}`);
    if (command) lines.push(`    ${command}${isOneOfSeveral ? ` --chain ${status.chain_id}` : ""}`);
  }
  return lines.join("\n");
}

export default async function (context: Context, { json, check }: { json?: boolean; check?: boolean }): Promise<void> {
  const lake = `The lake ${context.lakeLocation}`;
  const advice = "Check --lake, or fill it with varve backfill or varve run.";
  const chains = await chainsToWatch(context);
  if (chains.length === 0) throw new UsageError(`${lake} holds no data. ${advice}`);
  // A chain that cannot even be named must not hide the others.
  const results = await Promise.allSettled(chains.map(async (chain) => report(await probesOf(context, chain))));
  const reports = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  if (json) console.log(JSON.stringify({ chains: reports }, null, 2));
  else if (reports.length > 0) console.log(reports.map((status) => textOf(status, chains.length > 1)).join("\n\n"));
  for (const result of results) if (result.status === "rejected") throw result.reason;
  if (!check) return;
  const problems = reports.flatMap(({ findings }) => findings.filter(({ level }) => level === "problem"));
  if (problems.length > 0) throw new VarveError(`${count(problems.length, "problem")} to mend.`);
  const empty = reports.find(({ lake_height }) => lake_height === null);
  if (empty) throw new VarveError(`${lake} holds no data of chain ${empty.chain_id}. ${advice}`);
}
