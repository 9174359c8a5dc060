// Peers install on first use into the user's cache, so that the project depends on none of them.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "varve", "peers");

// An installer's output goes to stderr, because stdout is the report.
const run = (command, args, cwd) => execFileSync(command, args, { cwd, stdio: ["ignore", 2, 2] });

function installed(name, packages, install) {
  const folder = join(CACHE, name);
  // Written last, so an interrupted install or a change of version starts again.
  const receipt = join(folder, "installed.txt");
  const wanted = packages.join(" ");
  if (existsSync(receipt) && readFileSync(receipt, "utf8") === wanted) return folder;
  console.error(`Installing ${wanted} in ${folder}`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  install(folder);
  writeFileSync(receipt, wanted);
  return folder;
}

/** The `bin` folder of a virtual environment that holds `packages`. */
export function pipInstalled(name, packages, findPython = () => "python3") {
  const venv = installed(name, packages, (folder) => {
    run(findPython(), ["-m", "venv", folder]);
    run(join(folder, "bin", "pip"), ["install", "--quiet", "--disable-pip-version-check", ...packages]);
  });
  return join(venv, "bin");
}

/** A `node_modules` folder that holds `packages`. */
export function npmInstalled(name, packages) {
  const project = installed(name, packages, (folder) => {
    writeFileSync(join(folder, "package.json"), '{ "private": true }');
    run("npm", ["install", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error", ...packages], folder);
  });
  return join(project, "node_modules");
}

/** The first of these versions of Python, such as "3.10", that PATH or pyenv has. */
export function findPython(versions) {
  const output = (command, ...args) => spawnSync(command, args, { encoding: "utf8" }).stdout?.trim();
  for (const version of versions) {
    const prefix = output("pyenv", "prefix", version);
    const candidates = [`python${version}`, ...(prefix ? [join(prefix, "bin", "python")] : [])];
    // pyenv puts a shim on PATH even for a version that is not selected, so being there is not enough.
    const python = candidates.find((command) => output(command, "--version"));
    if (python) return python;
  }
  throw new Error(
    `This peer needs Python ${versions.join(" or ")}, on PATH or in pyenv. Install one, or skip the peer.`,
  );
}
