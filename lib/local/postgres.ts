import { existsSync, readdirSync, realpathSync } from "node:fs";
import { chown } from "node:fs/promises";
import { dirname, join } from "node:path";
import { VarveError } from "../errors.ts";
import { launch, run } from "./child.ts";
import { findProgram, freePort, LOOPBACK } from "./machine.ts";
import { type LocalServer, type ServerOptions, startServer } from "./server.ts";

/** Debian keeps the server's programs off PATH, in a directory per version. */
const DEBIAN_HOME = "/usr/lib/postgresql";
const NOBODY = { uid: 65534, gid: 65534 };

function findBinaries(): string | undefined {
  const versions = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME).sort((a, b) => Number(b) - Number(a)) : [];
  const newestFirst = versions.map((version) => join(DEBIAN_HOME, version, "bin"));
  const postgres = findProgram("postgres", newestFirst);
  return postgres && dirname(realpathSync(postgres));
}

export const canRunPostgres = (): boolean => findBinaries() !== undefined;

/** Starts the machine's Postgres on a cluster of its own. Its `url` logs in as the superuser, with no password. */
export async function startPostgres(options: ServerOptions = {}): Promise<LocalServer> {
  const binaries = findBinaries();
  if (!binaries) throw new VarveError("A local Postgres needs the PostgreSQL server. Put postgres on PATH.");

  return startServer("Postgres", options, async (directory) => {
    const user = process.getuid?.() === 0 ? await handToNobody(directory) : {};
    const common = { ...user, cwd: directory, env: { LC_ALL: "C" } }; // The line that means ready is then in English.
    const data = join(directory, "data");
    if (!existsSync(join(data, "PG_VERSION"))) {
      const args = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"];
      await run("Creating a Postgres cluster", { ...common, program: join(binaries, "initdb"), args });
    }
    const port = await freePort();
    return {
      ...common,
      program: join(binaries, "postgres"),
      // No Unix socket, and no fsync: the data has to outlast the server, not the machine.
      args: ["-D", data, "-h", LOOPBACK, "-p", String(port), "-k", "", "-F"],
      signal: "SIGQUIT", // As abrupt as a crash, but it ends the backends too and frees shared memory.
      url: `postgres://postgres@${LOOPBACK}:${port}/postgres`,
      isReady: (output) => output.includes("ready to accept connections"),
    };
  });
}

/** Postgres refuses to run as root. */
async function handToNobody(directory: string): Promise<typeof NOBODY> {
  await chown(directory, NOBODY.uid, NOBODY.gid);
  if (await launch({ ...NOBODY, program: "test", args: ["-w", directory], cwd: "/" }).exited) return NOBODY;
  throw new VarveError(
    `Postgres does not run as root, and the user "nobody" cannot reach ${directory}. ` +
      "Choose a directory whose parents everyone may enter, or run as another user.",
  );
}
