import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, inject, test } from "vitest";
import { canRunAnvil } from "../../lib/local/anvil.ts";
import { cacheDirectory, findProgram } from "../../lib/local/machine.ts";
import type { Services } from "./services.ts";
import { sql } from "./sql.ts";

export const services: Services = inject("services");

/** Recorded blocks and a replaying node, in a folder beside the project's root. A plain clone has none. */
export const SHARED = fileURLToPath(new URL("../../../shared", import.meta.url));

export const CHROMIUM = findProgram("chromium") ?? findProgram("chromium-browser") ?? findProgram("google-chrome");

export const PGBOUNCER = findProgram("pgbouncer", ["/usr/sbin"]);

export const COMPOSE = findProgram("docker-compose", [join(cacheDirectory(), "docker-compose", "bin")]);

const NEEDS = {
  kafka: { met: services.kafka && services.registry, lack: "Kafka and a schema registry (Java 17 and Maven)" },
  postgres: { met: services.postgres, lack: "Postgres" },
  s3: { met: services.s3, lack: "S3 (MinIO)" },
  anvil: { met: canRunAnvil(), lack: "anvil" },
  shared: { met: existsSync(SHARED), lack: "the folder ../shared" },
  chromium: { met: CHROMIUM, lack: "Chromium" },
  compose: { met: COMPOSE, lack: "docker-compose" },
  javac: { met: findProgram("javac"), lack: "javac" },
  pgbouncer: { met: PGBOUNCER, lack: "PgBouncer" },
  openssl: { met: findProgram("openssl"), lack: "openssl" },
};

/**
 * A suite that runs only where all that it needs is at hand. Elsewhere its body is never called, and it is skipped
 * with a line that says why, or fails if VARVE_TEST_STRICT=1.
 */
export function describeWith(needs: (keyof typeof NEEDS)[], name: string, suite: () => void | Promise<void>) {
  const lacks = needs.filter((need) => !NEEDS[need].met).map((need) => NEEDS[need].lack);
  if (lacks.length === 0) {
    describe(name, suite);
    return;
  }
  const reason = `"${name}" lacks ${lacks.join(", ")}`;
  if (process.env.VARVE_TEST_STRICT === "1") {
    test(name, () => {
      throw new Error(`${reason}, and VARVE_TEST_STRICT=1 allows no skipping.`);
    });
  } else {
    process.stderr.write(`Skipped: ${reason}.\n`);
    test.skip(name);
  }
}

/** Creates an empty database, which goes when the run ends, and returns its URL. */
export async function freshDatabase() {
  if (!services.postgres) throw new Error('freshDatabase belongs in a describeWith(["postgres"], …) suite.');
  const name = inject("databasePrefix") + randomBytes(4).toString("hex");
  await sql(services.postgres, `CREATE DATABASE ${name}`);
  const url = new URL(services.postgres);
  url.pathname = `/${name}`;
  return url.href;
}
