import { chmodSync } from "node:fs";
import { join } from "node:path";
import { launch } from "../../lib/local/child.ts";
import { freePort } from "../../lib/local/machine.ts";
import { atEnd, folder, until } from "./cli.ts";
import { PGBOUNCER } from "./needs.ts";

/** Gives a URL for the same database on which no transaction keeps anything of the one before. */
export async function startPgBouncer(database: string) {
  const url = new URL(database);
  const port = await freePort();
  const login = `user=${url.username}${url.password && ` password=${url.password}`}`;
  const cwd = folder({
    "pgbouncer.ini": `[databases]
* = host=${url.hostname} port=${url.port || 5432} ${login}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_reset_query_always = 1
`,
  });
  chmodSync(cwd, 0o755);
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const child = launch({ ...user, cwd, program: PGBOUNCER, args: [join(cwd, "pgbouncer.ini")] });
  atEnd(() => child.kill());
  await until(
    () => child.output.includes("process up"),
    () => child.output,
  );
  return Object.assign(url, { hostname: "127.0.0.1", port }).href;
}
