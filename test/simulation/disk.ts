// A real directory, behind a layer that is slow at random, fills up, and lets its process die at a chosen write.
import { setTimeout as sleep } from "node:timers/promises";
import { LocalStorage } from "../../lib/storage/local.ts";
import type { Storage } from "../../lib/storage/storage.ts";
import type { Random } from "../support/random.ts";

const WRITES = ["create", "upload", "place", "remove"];

export class Crash extends Error {}

export interface Fate {
  /** The write at which things go wrong. */
  at: number;
  kind: "before" | "after" | "half way" | "full disk";
  onCrash(): void;
}

export function faultyStorage(location: string, random: Random, fate?: Fate): Storage {
  let writes = 0;
  let isDead = false;
  function die() {
    isDead = true;
    fate!.onCrash();
    return new Crash();
  }
  return new Proxy(new LocalStorage(location), {
    get(real, name: string) {
      const member = Reflect.get(real, name);
      if (typeof member !== "function" || name === "close") return member.bind?.(real) ?? member;
      return async (...args: unknown[]) => {
        // Long enough for another writer to publish a whole date meanwhile.
        if (random() < 0.02) await sleep(random.int(25));
        if (isDead) throw new Crash();
        const isFated = fate && WRITES.includes(name) && ++writes >= fate.at;
        if (!isFated) return member.apply(real, args);
        if (fate.kind === "full disk" && name !== "remove")
          throw Object.assign(new Crash("ENOSPC"), { code: "ENOSPC" });
        if (fate.kind === "full disk") return member.apply(real, args);
        if (fate.kind === "after") await member.apply(real, args);
        // As on an object store, where a partition's files arrive one by one.
        if (fate.kind === "half way" && name === "place")
          await real.place(args[0] as string, Object.fromEntries(Object.entries(args[1] as object).slice(0, 1)));
        throw die();
      };
    },
  });
}
