import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { VarveError } from "../errors.ts";
import { answersOk, cacheDirectory, findProgram, freePort, LOOPBACK } from "./machine.ts";
import { type LocalServer, type ServerOptions, startServer } from "./server.ts";

export const BUCKET = "varve";
const USER = "varve-test";
const PASSWORD = "varve-test-secret";

const program = findProgram("minio", [join(cacheDirectory(), "minio", "bin")]);

export const canRunMinio = (): boolean => program !== undefined;

/** Starts an S3 server with one empty bucket. `env` points the AWS SDK at it, and at nothing else. */
export async function startMinio(options: ServerOptions = {}): Promise<LocalServer & { env: Record<string, string> }> {
  if (!program) throw new VarveError("A local S3 needs MinIO. Put minio on PATH.");

  const server = await startServer("MinIO", options, async (directory) => {
    const address = `${LOOPBACK}:${await freePort()}`;
    // On a single drive, each top-level directory is a bucket.
    await mkdir(join(directory, "data", BUCKET), { recursive: true });
    return {
      program,
      args: ["server", "--address", address, "--certs-dir", join(directory, "certs"), join(directory, "data")],
      env: { MINIO_ROOT_USER: USER, MINIO_ROOT_PASSWORD: PASSWORD, MINIO_UPDATE: "off", MINIO_BROWSER: "off" },
      url: `http://${address}`,
      isReady: () => answersOk(`http://${address}/minio/health/cluster`),
    };
  });
  const env = {
    AWS_ACCESS_KEY_ID: USER,
    AWS_SECRET_ACCESS_KEY: PASSWORD,
    AWS_REGION: "us-east-1",
    AWS_ENDPOINT_URL: server.url,
    AWS_EC2_METADATA_DISABLED: "true",
  };
  return { ...server, env };
}
