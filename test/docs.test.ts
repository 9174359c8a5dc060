// The manual's commands, settings and links, read from the manual itself.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { readConfig } from "../cli/config.ts";
import { program } from "../cli/program.ts";
import { folder, ROOT, startReplay, varve } from "./support/cli.ts";
import { describeWith } from "./support/needs.ts";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((file) => `docs/${file}`)].filter((path) =>
  path.endsWith(".md"),
);
const VAULT = "0x00000000000000000000000000000000000fa017";
const read = (page: string) => readFileSync(join(ROOT, page), "utf8");
const blocksOf = (page: string, language: string) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map((match) => match[1]);

/** The arguments that a shell would pass for each `varve` line, up to a pipe or an ampersand. */
function commandsIn(text: string) {
  return [...text.matchAll(/^ *(?:npx )?varve ((?:"[^"]*"|[^|&#\n])*)/gm)].map(([, line]) =>
    execFileSync("sh", ["-c", `printf '%s\\n' ${line}`], {
      encoding: "utf8",
      env: { DATABASE_URL: "postgres://localhost/varve", JOB_COMPLETION_INDEX: "0", ETH_RPC_URL: "http://localhost" },
    })
      .trimEnd()
      .split("\n"),
  );
}
const commandsOf = (page: string) => commandsIn(blocksOf(page, "sh").join(""));

test("every command in the manual and in --help is one that varve takes", async () => {
  let help = "";
  for (const command of program("0", vi.fn()).commands) {
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  }
  const commands = [...PAGES.flatMap(commandsOf), ...commandsIn(help)];
  expect(commands.length).toBeGreaterThan(40);
  for (const args of commands) {
    const perform = vi.fn();
    await program("0", perform).parseAsync(args, { from: "user" });
    expect(perform.mock.calls[0][0]).toBe(args[0]);
  }
});

test("every varve.yaml in the manual loads", () => {
  for (const yaml of PAGES.flatMap((page) => blocksOf(page, "yaml")).filter((text) => /^chains:/m.test(text))) {
    expect(readConfig(join(folder({ "varve.yaml": yaml }), "varve.yaml")).chains).not.toHaveLength(0);
  }
});

test("every link leads to a file, and to a heading in it", () => {
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  for (const page of PAGES) {
    for (const [link, file, anchor] of read(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      expect(existsSync(join(ROOT, target)), `${page}: ${link}`).toBe(true);
      if (!anchor) continue;
      const headings = [...read(target).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
      expect(headings, `${page}: ${link}`).toContain(anchor);
    }
  }
});

test("each case of how nodes and chains behave is named by a test, or listed as not supported", () => {
  const tests = readdirSync(join(ROOT, "test")).filter((file) => file.endsWith(".test.ts"));
  const text = tests.map((file) => read(`test/${file}`)).join() + read("docs/nodes.md").split("Not supported")[1];
  const spans = [...text.matchAll(/\b([RCV])(\d+)(?:-\1(\d+))?\b/g)];
  const isNamed = (letter: string, number: number) =>
    spans.some(([, section, first, last = first]) => section === letter && +first <= number && number <= +last);
  for (const [letter, count] of Object.entries({ R: 31, C: 14, V: 20 })) {
    for (let number = 1; number <= count; number++) expect(isNamed(letter, number), letter + number).toBe(true);
  }
});

describeWith(["shared"], "the manual's commands, on a replayed chain", async () => {
  const node = await startReplay("--blocks", 400, "--txs", 10, "--blocks-per-day", 5, "--start", "2024-01-01");
  const env = { ETH_RPC_URL: node.url };

  test("the README's three commands answer for each month", async () => {
    const cwd = folder();
    let answer = "";
    for (const args of commandsIn(blocksOf("README.md", "sh").find((block) => block.includes("varve init"))!)) {
      answer = (
        await varve(
          args.map((arg) => arg.replace(/0x\w{40}/, VAULT)),
          { cwd, env },
        )
      ).stdout;
    }
    expect(answer.match(/\b2024-\d\d/g)).toEqual(["2024-01", "2024-02", "2024-03"]);
  });

  test("those that read a lake run in the example project", async () => {
    const cwd = folder();
    cpSync(join(ROOT, "examples/vault"), cwd, { recursive: true });
    await varve(["backfill", "--dates", "2024-02-25:2024-03-10"], { cwd, env });
    const reading = PAGES.flatMap(commandsOf).filter(
      (args) => ["query", "verify", "catalog", "status"].includes(args[0]) && !args.includes("--lake"),
    );
    expect(reading.length).toBeGreaterThan(8);
    for (const args of reading) expect((await varve(args, { cwd, env })).stdout, args.join(" ")).not.toBe("");
  });
});
