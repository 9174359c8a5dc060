// ClickHouse in one process. At half a gigabyte it is no dependency: it is installed once, into varve's cache.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { cacheDirectory } from "../../lib/local/machine.ts";
import { folder, startNode } from "./cli.ts";

const VERSION = "3.4.0";
const HOME = join(cacheDirectory(), `chdb-${VERSION}`);
const moduleIn = (home: string) => join(home, "node_modules", "chdb");

function install() {
  if (existsSync(HOME)) return true;
  let staging: string | undefined;
  try {
    mkdirSync(cacheDirectory(), { recursive: true });
    staging = mkdtempSync(`${HOME}-`);
    const flags = ["--prefix", staging, "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"];
    execFileSync("npm", ["install", ...flags, `chdb@${VERSION}`], { stdio: "ignore", timeout: 300_000 });
    // There is no build for some platforms, and npm does not mind.
    execFileSync(process.execPath, ["-e", 'require(process.argv[1]).query("SELECT 1")', moduleIn(staging)], {
      stdio: "ignore",
    });
    renameSync(staging, HOME);
  } catch {
    if (staging) rmSync(staging, { recursive: true, force: true });
  }
  return existsSync(HOME);
}

/** As `describeWith`, for suites that need ClickHouse. */
export function describeWithClickHouse(name: string, suite: () => void) {
  const reason = `"${name}" lacks ClickHouse: npm could not install chdb@${VERSION}`;
  if (install()) describe(name, suite);
  else if (process.env.VARVE_TEST_STRICT === "1") {
    test(name, () => {
      throw new Error(`${reason}, and VARVE_TEST_STRICT=1 allows no skipping.`);
    });
  } else {
    process.stderr.write(`Skipped: ${reason}.\n`);
    test.skip(name);
  }
}

const SCRIPT = `
const { Session } = require(process.argv[2]);
const { setup, questions } = require("./input.json");
const session = new Session(__dirname + "/data");
for (const statement of setup) session.query(statement);
const rowsOf = (sql) => session.query(sql, "JSONEachRow").split("\\n").filter(Boolean).map((line) => JSON.parse(line));
console.log(JSON.stringify(questions.map(rowsOf)));
session.close();`;

/** Runs a catalog's statements one by one, as clickhouse-client does, and gives the rows of each question. */
export async function askClickHouse(catalog: string, questions: string[], env?: Record<string, string>) {
  const input = JSON.stringify({ setup: catalog.split(";\n").filter(Boolean), questions });
  const cwd = folder({ "ask.cjs": SCRIPT, "input.json": input });
  const running = startNode(join(cwd, "ask.cjs"), [moduleIn(HOME)], { cwd, env });
  await running.succeeds();
  return JSON.parse(running.stdout);
}
