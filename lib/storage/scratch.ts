import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { digest } from "../digest.ts";
import { codeOf } from "../errors.ts";

const TOUCH_MS = 60_000;
const LAPSED_MS = 10 * TOUCH_MS;

/** Process ids mean something only on one host, in one namespace. */
const pidSpace = (): string =>
  digest([hostname(), process.platform === "linux" ? fs.readlinkSync("/proc/self/ns/pid") : ""]).slice(0, 8);

function isGone(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

function clearLapsed(root: string): void {
  for (const name of fs.readdirSync(root)) {
    const [space, pid] = name.split("-");
    const touchedAt = fs.statSync(join(root, name), { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    // A restarted container gives this process the id of the one that died.
    const isNeighbour = space === pidSpace() && Number(pid) !== process.pid;
    const isLapsed = isNeighbour ? isGone(Number(pid)) : Date.now() - touchedAt > LAPSED_MS;
    // Whoever fails to clear another's leftovers can still do its own work.
    if (isLapsed) fs.rm(join(root, name), { recursive: true, force: true }, () => {});
  }
}

/** A folder of temporary files that is this process's alone. Making one clears those of writers that have died. */
export class Scratch {
  readonly #root: string;
  #folder?: string;
  #timer?: NodeJS.Timeout;
  #made = 0;

  constructor(root: string) {
    this.#root = root;
  }

  path(ending: string): string {
    if (!this.#folder) {
      const folder = join(this.#root, `${pidSpace()}-${process.pid}-${randomBytes(4).toString("hex")}`);
      fs.mkdirSync(folder, { recursive: true });
      clearLapsed(this.#root);
      this.#folder = folder;
      this.#timer = setInterval(() => fs.utimes(folder, new Date(), new Date(), () => {}), TOUCH_MS).unref();
    }
    return join(this.#folder, `${this.#made++}.${ending}`);
  }

  close(): void {
    clearInterval(this.#timer);
    if (this.#folder) fs.rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
    this.#folder = undefined;
  }
}
