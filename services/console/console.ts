import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { packagePath } from "../../lib/package.ts";
import { allActivities, stagesOf } from "../../lib/status/activity.ts";
import { allTroubles } from "../../lib/trouble.ts";
import { calendarOf, partitionOf } from "./calendar.ts";
import { Charts } from "./charts.ts";
import { metricsOf } from "./metrics.ts";
import type { Monitor } from "./monitor.ts";
import { json, listen, type Reply, type Routes } from "./server.ts";

const PAGE = packagePath("services", "console", "page");
const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** Asks nothing outside the process. `waitingCode` is the HTTP status during an outage. */
function health(waitingCode: number): Reply {
  const stages = [...allActivities().keys()].flatMap((chain_id) =>
    Object.entries(stagesOf(chain_id)).map(([stage, state]) => ({ chain_id, stage, state })),
  );
  const troubles = allTroubles().map(({ service, chainId, text }) => ({ chain_id: chainId ?? null, service, text }));
  if (stages.some(({ state }) => state === "failed")) return json({ status: "failed", stages, troubles }, 503);
  return troubles.length > 0
    ? json({ status: "waiting", stages, troubles }, waitingCode)
    : json({ status: "ok", stages, troubles });
}

interface Options {
  host: string;
  port: number;
  monitors(): Promise<Monitor[]>;
}

/** Serves the page, its data, /metrics and /healthz. */
export async function openConsole({ host, port, monitors }: Options) {
  const charts = new Charts();
  const views = async () => Promise.all((await monitors()).map((monitor) => monitor.view()));
  async function lakeOf(parameters: URLSearchParams): Promise<ChainLake> {
    const monitor = (await monitors()).find(({ chainId }) => String(chainId) === parameters.get("chain"));
    if (!monitor) throw new UsageError("This console does not show that chain.");
    return monitor.lake();
  }

  const routes: Routes = new Map();
  // A restart does not mend an outage, so a liveness probe must not fail on one.
  routes.set("/healthz", () => health(200));
  routes.set("/readyz", () => health(503));
  routes.set("/metrics", async () => metricsOf(await views(), allActivities()));
  routes.set("/api/status", async () => json({ chains: await views() }));
  routes.set("/api/calendar", async (asked) => json(calendarOf(await lakeOf(asked), asked.get("month"))));
  routes.set("/api/partition", async (asked) =>
    json(partitionOf(await lakeOf(asked), asked.get("dataset") ?? "", asked.get("dt") ?? "")),
  );
  routes.set("/api/activity", async (asked) =>
    json(await charts.series(await lakeOf(asked), asked.get("period") ?? "day", asked.get("contract") ?? "")),
  );
  for (const file of readdirSync(PAGE)) {
    const reply = { type: TYPES[extname(file)] ?? "text/plain", body: readFileSync(`${PAGE}/${file}`) };
    routes.set(file === "index.html" ? "/" : `/${file}`, () => reply);
  }

  const server = await listen(routes, host, port);
  return { url: server.url, close: () => Promise.all([server.close(), charts.close()]) };
}
