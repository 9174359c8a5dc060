import { type SpawnOptions, spawn } from "node:child_process";
import { messageOf, VarveError } from "../errors.ts";

const KEPT_CHARACTERS = 16_384;
const SHOWN_LINES = 30;
const GRACE_MS = 15_000;

export interface Command extends Pick<SpawnOptions, "cwd" | "uid" | "gid"> {
  program: string;
  args: readonly string[];
  /** Added to this process's environment. */
  env?: Record<string, string>;
  /** The quickest signal that loses none of the program's data. The default is SIGKILL. */
  signal?: NodeJS.Signals;
}

export interface Child {
  /** The end of what it has written to stdout and stderr. */
  readonly output: string;
  readonly running: boolean;
  /** Resolves to whether it succeeded. */
  readonly exited: Promise<boolean>;
  kill(): Promise<void>;
}

// A watcher waits on a pipe from this process and signals the child's process group when the pipe closes, which it does
// however this process ends, even by `kill -9`. So no signal handler is needed, and since the group is the child's own,
// Ctrl-C does not take a server away from a caller that is still shutting down.
const TETHER = `
  signal=$1; shift; exec 3<&0
  ( (read -r _ <&3; kill -s "$signal" 0) >/dev/null 2>&1 & )
  exec "$@" </dev/null 3<&-`;

/** Starts a program that ends when this process does. */
export function launch({ program, args, env, signal = "SIGKILL", ...rest }: Command): Child {
  const options = { ...rest, env: { ...process.env, ...env } };
  const child =
    process.platform === "win32"
      ? spawn(program, args, options) // Windows itself ends children with their parent.
      : spawn("/bin/sh", ["-c", TETHER, "sh", signal.slice(3), program, ...args], { ...options, detached: true });

  let output = "";
  let running = true;
  const keep = (text: string): void => {
    output = (output + text).slice(-KEPT_CHARACTERS);
  };
  child.stdout.setEncoding("utf8").on("data", keep);
  child.stderr.setEncoding("utf8").on("data", keep);
  child.on("error", (error) => keep(messageOf(error)));
  const exited = new Promise<boolean>((resolve) => {
    child.once("close", (code) => {
      running = false;
      resolve(code === 0);
    });
  });

  return {
    get output() {
      return output;
    },
    get running() {
      return running;
    },
    exited,
    async kill() {
      child.kill(signal);
      const impatience = setTimeout(() => child.kill("SIGKILL"), GRACE_MS);
      await exited;
      clearTimeout(impatience);
    },
  };
}

export function failure(summary: string, child: Child): VarveError {
  const tail = child.output.trim().split("\n").slice(-SHOWN_LINES).join("\n");
  return new VarveError(tail ? `${summary} Its last output:\n${tail}` : `${summary} It printed nothing.`);
}

/** Runs a program to its end. `task` completes the sentence "… failed." */
export async function run(task: string, command: Command): Promise<void> {
  const child = launch(command);
  if (!(await child.exited)) throw failure(`${task} failed.`, child);
}
