import { scrub } from "../secrets.ts";

/** What to do about a failed call. `pruned` is a retry with little hope; `narrow` asks for a smaller range of logs. */
export type Action = "retry" | "slow down" | "shrink" | "narrow" | "unsupported" | "pruned" | "fatal";

export interface Fault {
  action: Action;
  /** The node's words, short and scrubbed. */
  reason: string;
  /** How long the node asked to be left alone. */
  waitMs?: number;
  /** No HTTP reply came at all. */
  isSilent?: boolean;
}

/** Words come first, since providers give one code many meanings, and specific words before general ones. */
const BY_WORDS: [Action, RegExp][] = [
  ["slow down", /per second|\/second|rate limit|rate exceeded|daily request count|too many requests/],
  ["fatal", /monthly capacity|unauthorized|authenticate|access key/],
  ["shrink", /batch.*(too large|limit|size)|(request|response) (is )?too (large|big)|maxbatchresponsebodysize/],
  ["retry", /timed out|server is busy|unknown block|unfinalized data|header not found/],
  ["pruned", /pruned|height is not available|receipt not available|historical state|missing trie node/],
  ["unsupported", /does not exist\/is not available|method not found|not whitelisted|unsupported method/],
];

const TOO_MANY_LOGS =
  /more than \d+ (results|logs)|range|too many (logs|results|blocks|addresses)|max results|response size/;

const BY_CODE: [Action, number[]][] = [
  ["slow down", [429, -32005, -32090]],
  ["shrink", [-32003, -32008, -32010, -32011]],
  ["unsupported", [-32601, -32004]],
  ["fatal", [-32600, -32602, 4444]],
  ["retry", [-32000, -32002, -32603]],
];

const BY_STATUS: [Action, number[]][] = [
  ["slow down", [429]],
  ["shrink", [413]],
  ["unsupported", [405]],
  ["fatal", [401, 402, 403]],
];

const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

function hintMs(words: string, retryAfter = ""): number | undefined {
  const spelled = [...(/retry in (\S+)/.exec(words)?.[1] ?? "").matchAll(/([\d.]+)(ms|h|m|s)/g)];
  const hints = [
    /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now(),
    Number(/backoff_seconds":([\d.]+)/.exec(words)?.[1]) * 1000,
    spelled.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit!]!, 0),
  ];
  return hints.find((ms) => ms > 0);
}

export interface Refusal {
  /** A JSON-RPC error object, or the body's text when it holds none. */
  error: { code?: unknown; message?: unknown; data?: unknown };
  status: number;
  retryAfter?: string;
  method: string;
}

export function classify({ error, status, retryAfter, method }: Refusal): Fault {
  const message = scrub(String(error.message ?? "").slice(0, 2000));
  const words = `${message} ${JSON.stringify(error.data)?.slice(0, 2000) ?? ""}`.toLowerCase();
  const action =
    BY_WORDS.find(([, pattern]) => pattern.test(words))?.[0] ??
    (method === "eth_getLogs" && TOO_MANY_LOGS.test(words) ? "narrow" : undefined) ??
    BY_CODE.find(([, codes]) => codes.includes(error.code as number))?.[0] ??
    BY_STATUS.find(([, statuses]) => statuses.includes(status))?.[0] ??
    "retry";
  const said =
    message
      .replace(/\p{C}+/gu, " ")
      .trim()
      .slice(0, 160) || "no reason given";
  return { action, reason: status === 200 ? said : `HTTP ${status}: ${said}`, waitMs: hintMs(words, retryAfter) };
}
