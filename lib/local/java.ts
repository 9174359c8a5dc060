import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { VarveError } from "../errors.ts";
import { run } from "./child.ts";
import { cacheDirectory, findProgram } from "./machine.ts";

const OLDEST_JAVA = 17;

/** Trades peak speed for a quick start and a small footprint. */
export const QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

let javaVersion: number | undefined;

export function hasJavaAndMaven(): boolean {
  if (!findProgram("java") || !findProgram("mvn")) return false;
  javaVersion ??= Number(/version "(\d+)/.exec(spawnSync("java", ["-version"], { encoding: "utf8" }).stderr)?.[1]);
  return javaVersion >= OLDEST_JAVA;
}

export function requireJavaAndMaven(name: string): void {
  if (hasJavaAndMaven()) return;
  throw new VarveError(`A local ${name} needs Java ${OLDEST_JAVA} or later and Maven. Put java and mvn on PATH.`);
}

interface Download {
  /** Names the directory in the cache, so it changes whenever the contents do. */
  name: string;
  /** Maven coordinates, as `group:artifact:version`. They come with all that they depend on. */
  dependencies?: readonly string[];
  /** The goal of Maven's dependency plugin, with its arguments. */
  goal: readonly string[];
}

/** The cached directory that holds a download. It appears by one rename, so it is whole or absent. */
export async function fetchWithMaven({ name, dependencies = [], goal }: Download): Promise<string> {
  const home = join(cacheDirectory(), name);
  if (existsSync(home)) return home;

  process.stderr.write(`Downloading ${name} with Maven into ${home}. This happens once.\n`);
  await mkdir(cacheDirectory(), { recursive: true });
  const staging = await mkdtemp(`${home}.partial-`);
  try {
    await writeFile(join(staging, "pom.xml"), pom(dependencies));
    // Maven does not lock its local repository, so a shared one could be spoilt by two downloads or a killed one.
    const repository = `-Dmaven.repo.local=${join(staging, "repository")}`;
    const output = join(staging, "output");
    const args = ["--batch-mode", "--quiet", repository, ...goal, `-DoutputDirectory=${output}`];
    await run(`Downloading ${name} with Maven`, { program: "mvn", args, cwd: staging });
    await rename(output, home);
  } catch (error) {
    if (!existsSync(home)) throw error; // Otherwise another process got there first.
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
  return home;
}

function pom(dependencies: readonly string[]): string {
  const identify = (coordinates: string): string => {
    const [group, artifact, version] = coordinates.split(":");
    return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
  };
  const list = dependencies.map((each) => `<dependency>${identify(each)}</dependency>`).join("");
  return `<project>
    <modelVersion>4.0.0</modelVersion>${identify("varve:download:0")}
    <dependencies>${list}</dependencies>
  </project>`;
}
