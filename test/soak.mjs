// npm run soak -- [seconds] [first seed]: the simulation, on new seeds, for as long as asked.
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";

const [seconds = "600", seed = String(randomInt(2 ** 31))] = process.argv.slice(2);
if (!/^\d+$/.test(seconds + seed)) throw new Error("Usage: npm run soak -- [seconds] [first seed]");
console.log(`Simulating for ${seconds} s from seed ${seed}.`);
const env = { ...process.env, SOAK_SECONDS: seconds, SEED: seed, VARVE_TEST_SERVICES: "none" };
process.exitCode = spawnSync("npx", ["vitest", "run", "test/simulation.test.ts"], { env, stdio: "inherit" }).status;
