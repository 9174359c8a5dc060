import { randomInt } from "node:crypto";
import { accessSync, constants } from "node:fs";
import { connect, createServer } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

export const LOOPBACK = "127.0.0.1";

/** Where downloads are kept between runs. */
export const cacheDirectory = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "varve");

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The path of a program on PATH, or else in one of the `fallbacks` directories. */
export function findProgram(name: string, fallbacks: readonly string[] = []): string | undefined {
  const directories = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), ...fallbacks];
  return directories.map((directory) => join(directory, name)).find(isExecutable);
}

const handedOut = new Set<number>();

/** Lies below the ports that systems give to outgoing connections, so none takes it while its server is halted. */
export async function freePort(): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(20_000, 32_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    try {
      await new Promise((resolve, reject) => {
        const probe = createServer().once("error", reject);
        probe.listen(port, LOOPBACK, () => probe.close(resolve));
      });
      return port;
    } catch (error) {
      if (attempt >= 100) throw error;
    }
  }
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK).once("error", () => resolve(false));
    socket.once("connect", () => {
      socket.destroy();
      resolve(true);
    });
  });
}

export async function answersOk(url: string): Promise<boolean> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(5_000) });
    await response.arrayBuffer();
    return response.ok;
  } catch {
    return false;
  }
}
