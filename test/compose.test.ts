// No Docker engine is needed: Compose resolves the file, and its stages run as plain processes on the local servers.
import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../lib/local/machine.ts";
import { Chain } from "./support/chain.ts";
import { ask, atEnd, folder, kafkaFlags, ROOT, start, until, varve } from "./support/cli.ts";
import { COMPOSE, describeWith, freshDatabase, services } from "./support/needs.ts";
import { serve } from "./support/node.ts";
import { CONTENTS, contentsOf } from "./support/served-chain.ts";
import { sql } from "./support/sql.ts";

interface Service {
  build?: object;
  command: string[];
  environment: Record<string, string>;
  healthcheck: { test: string[] };
  ports?: { host_ip: string }[];
}

describeWith(["compose", "kafka", "postgres", "s3"], "docker-compose.yml", async () => {
  const chain = new Chain({ blocksPerDay: 10 }).mine(3);
  const node = await serve(chain);
  atEnd(node.close);
  const args = ["--file", join(ROOT, "docker-compose.yml"), "--env-file", "/dev/null", "config", "--format", "json"];
  const env = { HOME: folder(), ETH_RPC_URL: node.url };
  const file: Record<string, Service> = JSON.parse(execFileSync(COMPOSE!, args, { env, encoding: "utf8" })).services;

  test("has a health check for every service, and ports on loopback only", () => {
    for (const { healthcheck, ports = [] } of Object.values(file)) {
      expect(healthcheck.test[0]).toBe("CMD");
      for (const { host_ip } of ports) expect(host_ip).toBe("127.0.0.1");
    }
  });

  test("has stages that become healthy and fill the lake and the served tier", async () => {
    const [database, s3] = [await freshDatabase(), services.s3!.env];
    const [postgres, minio] = [file.postgres!.environment, file.s3!.environment];
    // Each key is what the server's own service declares, so a stage that says anything else is not mapped.
    const local = new Map([
      [/INSIDE:\/\/([^,]+)/.exec(file.kafka!.environment.KAFKA_ADVERTISED_LISTENERS!)![1], services.kafka],
      [file.registry!.environment.SCHEMA_REGISTRY_LISTENERS!.replace("0.0.0.0", "registry"), services.registry],
      [`postgres://varve:${postgres.POSTGRES_PASSWORD}@postgres:5432/${postgres.POSTGRES_USER}`, database],
      ["http://s3:9000", s3.AWS_ENDPOINT_URL],
      [minio.MINIO_ROOT_USER, s3.AWS_ACCESS_KEY_ID],
      [minio.MINIO_ROOT_PASSWORD, s3.AWS_SECRET_ACCESS_KEY],
    ]);
    const shared = { VARVE_PREFIX: kafkaFlags().prefix, XDG_CACHE_HOME: folder() };

    async function up({ command, environment, healthcheck }: Service) {
      expect(Object.values(environment)).toEqual(expect.arrayContaining([...local.keys()]));
      const port = String(await freePort());
      const here = (word: string) => word.replace("9400", port).replace("0.0.0.0", "127.0.0.1");
      const mapped = Object.entries(environment).map(([name, value]) => [name, local.get(value) ?? value]);
      const options = { cwd: folder(), env: { ...Object.fromEntries(mapped), ...shared } };
      const [, program, ...check] = healthcheck.test.map(here);
      const isHealthy = () => new Promise((resolve) => execFile(program!, check, (error) => resolve(!error)));
      return Object.assign(start(command.map(here), options), { options, isHealthy });
    }
    const built = Object.values(file).filter(({ build }) => build);
    expect(built.map(({ command }) => command[0]).sort()).toEqual(["console", "follow", "gate", "project", "sink"]);
    const stages = await Promise.all(built.map(up));
    const logs = () => stages.map(({ stderr }) => stderr).join("");
    await until(() => logs().includes("following from block"), logs);
    for (const { isHealthy } of stages) await until(isHealthy, logs);

    chain.mine(21).finalize();
    const served = "SELECT FROM served_status WHERE safe_block = 24";
    const published = "SELECT FROM warehouse_manifest WHERE dt = '2024-01-02' AND status = 'done'";
    for (const query of [served, published]) await until(async () => (await sql(database, query)).length, logs);
    expect(await Promise.all(stages.map((stage) => stage.kill("SIGTERM"))), logs()).toEqual([0, 0, 0, 0, 0]);
    const { options } = stages[0]!;
    const firstDays = CONTENTS.replace(/FROM raw_\w+/g, "$& WHERE block_number < 20");
    expect(await ask(options.env.VARVE_LAKE, firstDays, options)).toEqual([contentsOf(chain, 19)]);

    const copy = "s3://varve/replayed";
    await varve(["replay", "--from-offset", 0, "--raw-only", "--lake", copy, "--db", ""], options);
    expect(await ask(copy, firstDays, options)).toEqual([contentsOf(chain, 19)]);
  });
});
