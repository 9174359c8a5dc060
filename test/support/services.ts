// The global setup: starts each server that this machine can run, once for all test files.
import { randomBytes } from "node:crypto";
import type { TestProject } from "vitest/node";
import { canRunKafka, startKafka } from "../../lib/local/kafka.ts";
import { canRunMinio, startMinio } from "../../lib/local/minio.ts";
import { canRunPostgres, startPostgres } from "../../lib/local/postgres.ts";
import { startRegistry } from "../../lib/local/registry.ts";
import type { LocalServer } from "../../lib/local/server.ts";
import { sql } from "./sql.ts";

export interface Services {
  /** Brokers, as `host:port`. */
  kafka?: string;
  registry?: string;
  postgres?: string;
  s3?: { env: Record<string, string> };
}

declare module "vitest" {
  interface ProvidedContext {
    services: Services;
    databasePrefix: string;
  }
}

/** Removes the variable, or every varve command that a test runs would pick the service up unasked. */
function takeFromEnvironment(name: string) {
  const value = process.env[name] || undefined;
  delete process.env[name];
  return value;
}

export default async function setup(project: TestProject) {
  const brokers = takeFromEnvironment("KAFKA_BROKERS");
  const registryUrl = takeFromEnvironment("SCHEMA_REGISTRY_URL");
  const databaseUrl = takeFromEnvironment("DATABASE_URL");
  const given = brokers && registryUrl ? { kafka: brokers, registry: registryUrl } : undefined;

  const started: LocalServer[] = [];
  const stopAll = () => Promise.all(started.map((server) => server.stop()));
  async function startIf<Server extends LocalServer>(wanted: () => boolean, start: () => Promise<Server>) {
    if (process.env.VARVE_TEST_SERVICES === "none" || !wanted()) return undefined;
    const server = await start();
    started.push(server);
    return server;
  }

  const starts = [
    startIf(() => !given && canRunKafka(), startKafka),
    startIf(() => !given && canRunKafka(), startRegistry),
    startIf(() => !databaseUrl && canRunPostgres(), startPostgres),
    startIf(canRunMinio, startMinio),
  ] as const;
  const [kafka, registry, postgres, minio] = await Promise.all(starts).catch(async (error) => {
    await Promise.allSettled(starts);
    await stopAll();
    throw error;
  });

  const databasePrefix = `varve_test_${randomBytes(4).toString("hex")}_`;
  project.provide("databasePrefix", databasePrefix);
  project.provide("services", {
    ...(given ?? { kafka: kafka?.url, registry: registry?.url }),
    postgres: databaseUrl ?? postgres?.url,
    s3: minio && { env: minio.env },
  });

  return async () => {
    await stopAll();
    if (databaseUrl) await dropDatabases(databaseUrl, databasePrefix);
  };
}

async function dropDatabases(url: string, prefix: string) {
  const made = await sql(url, "SELECT datname FROM pg_database WHERE starts_with(datname, $1)", [prefix]);
  for (const { datname } of made) await sql(url, `DROP DATABASE ${datname} WITH (FORCE)`);
}
