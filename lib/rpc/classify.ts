import { scrub } from "../secrets.ts";

/** What a failure sounds like. No list of wordings is complete, so this only says which experiment to try first. */
export type Hint = "retry" | "slow down" | "shrink" | "narrow" | "unsupported" | "pruned" | "denied";

export interface Fault {
  hint: Hint;
  /** The node's words, short and scrubbed. */
  reason: string;
  /** How long the node asked to be left alone. */
  waitMs?: number;
  /** No HTTP reply came at all. */
  isSilent?: boolean;
}

/** Words come first, since providers give one code many meanings, and specific words before general ones. */
const BY_WORDS: [Hint, RegExp][] = [
  ["slow down", /per second|\/second|rate limit|rate exceeded|daily request count|too many requests/],
  ["denied", /monthly capacity|unauthorized|authenticate|access key/],
  ["shrink", /batch.*(too large|limit|size)|(request|response) (is )?too (large|big)|maxbatchresponsebodysize/],
  ["pruned", /pruned|height is not available|receipt not available|historical state|missing trie node/],
  ["unsupported", /does not exist\/is not available|method not found|not whitelisted|unsupported method/],
];

const TOO_MANY_LOGS =
  /more than \d+ (results|logs)|range|too many (logs|results|blocks|addresses)|max results|response size|timed? ?out|no reply in/;

const BY_CODE: [Hint, number[]][] = [
  ["slow down", [429, -32005, -32090]],
  ["shrink", [-32003]],
  ["unsupported", [-32601, -32004]],
  ["pruned", [4444]],
];

const BY_STATUS: [Hint, number[]][] = [
  ["shrink", [413]],
  ["unsupported", [405]],
  ["denied", [401, 402, 403]],
];

const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

function askedMs(words: string, retryAfter = ""): number | undefined {
  const spelled = [...(/retry in (\S+)/.exec(words)?.[1] ?? "").matchAll(/([\d.]+)(ms|h|m|s)/g)];
  const waits = [
    /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now(),
    Number(/backoff_seconds":([\d.]+)/.exec(words)?.[1]) * 1000,
    spelled.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit!]!, 0),
  ];
  return waits.find((ms) => ms > 0);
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
  const hint =
    (status === 429 ? "slow down" : undefined) ??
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
  return { hint, reason: status === 200 ? said : `HTTP ${status}: ${said}`, waitMs: askedMs(words, retryAfter) };
}
