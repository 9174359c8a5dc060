import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Child, type Command, failure, launch } from "./child.ts";

const START_TIMEOUT_S = 90;
const POLL_MS = 40;

/** A real server on the loopback address. It ends with this process at the latest. */
export interface LocalServer {
  readonly url: string;
  /** Ends the server, and removes its data unless the caller chose the directory. */
  stop(): Promise<void>;
  /** Kills the server and keeps its data. */
  halt(): Promise<void>;
  /** Starts a halted server again, on the same port and data. */
  resume(): Promise<void>;
}

export interface ServerOptions {
  /** Where the data goes; what an earlier run left there is used. The default is a fresh temporary directory. */
  directory?: string;
}

interface Recipe extends Command {
  url: string;
  isReady(output: string): boolean | Promise<boolean>;
}

/** Has `prepare` set up the data directory, then starts what it describes and waits until that is ready. */
export async function startServer(
  name: string,
  options: ServerOptions,
  prepare: (directory: string) => Promise<Recipe>,
): Promise<LocalServer> {
  const directory = resolve(options.directory ?? (await mkdtemp(join(tmpdir(), `varve-${name.toLowerCase()}-`))));
  let child: Child | undefined;
  const halt = async (): Promise<void> => child?.kill();
  const stop = async (): Promise<void> => {
    await halt();
    if (options.directory === undefined) await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  };

  try {
    await mkdir(directory, { recursive: true });
    const { url, isReady, ...command } = await prepare(directory);
    const resume = async (): Promise<void> => {
      if (child?.running) return;
      child = launch({ cwd: directory, ...command });
      await untilReady(name, child, isReady);
    };
    await resume();
    return { url, stop, halt, resume };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function untilReady(name: string, child: Child, isReady: Recipe["isReady"]): Promise<void> {
  const deadline = performance.now() + START_TIMEOUT_S * 1000;
  while (!(await isReady(child.output))) {
    if (!child.running) throw failure(`${name} exited while starting.`, child);
    if (performance.now() > deadline) {
      await child.kill();
      throw failure(`${name} was not ready after ${START_TIMEOUT_S} s.`, child);
    }
    await sleep(POLL_MS);
  }
}
