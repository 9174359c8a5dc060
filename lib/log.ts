import { pino } from "pino";
import { printableLines } from "./table.ts";

const WARN = 40;
const isTerminal = process.stderr.isTTY;
const CLEAR_LINE = "\r\x1b[K";
let statusLine = "";

function writeForPeople(line: string): void {
  const { level, msg } = JSON.parse(line) as { level: number; msg: string };
  process.stderr.write(`${CLEAR_LINE}${level >= WARN ? "warning: " : ""}${printableLines(msg)}\n${statusLine}`);
}

/** Plain lines on a terminal, JSON otherwise. Always on stderr, since stdout carries results. */
export const log = pino(
  { level: process.env.LOG_LEVEL?.toLowerCase() ?? "info", base: undefined },
  { write: isTerminal ? writeForPeople : (line) => process.stderr.write(line) },
);

const progressByStage = new Map<string, string>();
const loggedAt = new Map<string, number>();

/** True at most once every `ms` for each `key`: for what would otherwise be said on every block or retry. */
export function isDue(key: string, ms: number): boolean {
  if (performance.now() - (loggedAt.get(key) ?? -ms) < ms) return false;
  loggedAt.set(key, performance.now());
  return true;
}

/** Keeps one line up to date on a terminal; elsewhere it logs now and then. */
export function showProgress(stage: string, text: string): void {
  if (!log.isLevelEnabled("info")) return;
  if (!isTerminal) {
    if (isDue(stage, 10_000) && performance.now() > 10_000) log.info({ stage }, text);
    return;
  }
  progressByStage.set(stage, text);
  statusLine = [...progressByStage.values()].join(" | ").slice(0, process.stderr.columns - 1);
  if (isDue("status line", 100)) process.stderr.write(CLEAR_LINE + statusLine);
}

export function endProgress(): void {
  if (statusLine) process.stderr.write(CLEAR_LINE);
  statusLine = "";
  progressByStage.clear();
}
