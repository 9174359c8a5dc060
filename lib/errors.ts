import { scrub } from "./secrets.ts";

/** A failure that varve foresees. Its message names the cause and the next step, so it is shown without a stack. */
export class VarveError extends Error {
  readonly exitCode: number = 1;
}

/** A flag, a setting or a file that the user wrote is wrong. */
export class UsageError extends VarveError {
  override readonly exitCode = 2;
}

/** Another process has taken over this one's work. */
export class FencedError extends VarveError {
  override readonly exitCode = 3;
}

export type Service = "node" | "kafka" | "registry" | "database" | "lake";

/** A service is away for now: the same step may work later. */
export class OutageError extends VarveError {
  readonly service: Service;
  /** Nothing says that this failure passes, so it is tried only a few times. */
  readonly isDoubtful: boolean;

  constructor(service: Service, message: string, { isDoubtful = false } = {}) {
    super(message);
    this.service = service;
    this.isDoubtful = isDoubtful;
  }
}

export const codeOf = (error: unknown): unknown => (error as { code?: unknown } | undefined)?.code;

/** An error's message, safe to show. A refused connection to a name with several addresses has only a code. */
export function messageOf(error: unknown): string {
  if (error instanceof VarveError) return error.message;
  return scrub(error instanceof Error ? error.message || String(codeOf(error) ?? error.name) : String(error));
}
