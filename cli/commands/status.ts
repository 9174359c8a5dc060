import { VarveError } from "../../lib/errors.ts";
import { count, duration, some } from "../../lib/format.ts";
import { type Report, report } from "../../lib/status/report.ts";
import { printable } from "../../lib/table.ts";
import { chainsOf, storedChains } from "../chains.ts";
import type { Context } from "../context.ts";
import { probesOf } from "../probes.ts";

const heightText = (height: number | null, timestamp: number | null, lag?: string | false): string =>
  height === null
    ? "unknown"
    : `${height}  ${new Date(timestamp! * 1000).toISOString().replace(/T(.*)\..*/, " $1")}${lag ? `  ${lag}` : ""}`;

function textOf(status: Report, isOneOfSeveral: boolean): string {
  const { partitions, topics, served, undecoded, finality_lag, lake_lag } = status;
  const yesNo = (value: boolean): string => (value ? "yes" : "no");
  const unknown = undecoded.filter(({ name }) => !name);
  const lines: [string, string | false | null][] = [
    ["head", heightText(status.head_height, status.head_timestamp)],
    [
      "safe",
      heightText(
        status.safe_height,
        status.safe_timestamp,
        finality_lag !== null && `${count(finality_lag, "block")} behind the head`,
      ),
    ],
    [
      "lake",
      status.lake_height === null
        ? "empty"
        : heightText(
            status.lake_height,
            status.lake_timestamp,
            lake_lag !== null && `${count(lake_lag, "block")} behind safe`,
          ),
    ],
    ...(topics?.groups ?? []).map(({ group, lag, headroom_seconds }): [string, string] => [
      group,
      `${count(lag, "record")} behind${headroom_seconds === null ? "" : `, ${duration(headroom_seconds)} from retention`}`,
    ]),
    ["served", served && `${served.height}, final through ${served.safe_height}`],
    [
      "dates",
      `${status.published_dates} published; open: ${some(status.open_dates) || "none"}; missing: ${some(status.missing_dates) || "none"}`,
    ],
    [
      "partitions",
      Object.entries(partitions)
        .map(([name, amount]) => `${amount} ${name}`)
        .join(", "),
    ],
    [
      "undecoded",
      unknown.length > 0 &&
        `${count(
          unknown.reduce((sum, kind) => sum + kind.count, 0),
          "malformed log",
        )} of other contracts; --json lists them`,
    ],
    [
      "complete",
      `lake_complete: ${yesNo(status.lake_complete)}${status.complete === null ? "" : `; complete: ${yesNo(status.complete)}`}`,
    ],
  ];
  const chainFlag = isOneOfSeveral ? ` --chain ${status.chain_id}` : "";
  return [
    status.name.startsWith("chain") ? `Chain ${status.chain_id}` : `${status.name} (${status.chain_id})`,
    ...lines.filter(([, text]) => text).map(([label, text]) => `  ${label.padEnd(11)} ${text}`),
    ...status.findings.map(
      ({ level, text, command }) => `\n  ${level}: ${printable(text)}${command ? `\n    ${command}${chainFlag}` : ""}`,
    ),
  ].join("\n");
}

export default async function (context: Context, { json, check }: { json?: boolean; check?: boolean }): Promise<void> {
  const isEmpty = (await (await context.lake("read")).chainIds()).length === 0;
  const configured = isEmpty ? await chainsOf(context) : [];
  const hasSource = configured.some(({ hasNode }) => hasNode) || (isEmpty && (await context.broker()));
  const chains = hasSource ? configured : await storedChains(context, true);
  const reports = await Promise.all(chains.map(async (chain) => report(await probesOf(context, chain))));
  console.log(
    json
      ? JSON.stringify({ chains: reports }, null, 2)
      : reports.map((status) => textOf(status, reports.length > 1)).join("\n\n"),
  );
  const problems = reports.flatMap(({ findings }) => findings.filter(({ level }) => level === "problem"));
  if (check && isEmpty) throw new VarveError(`The lake ${context.lakeLocation} holds no data. Check --lake.`);
  if (check && problems.length > 0) throw new VarveError(`${count(problems.length, "problem")} to mend.`);
}
