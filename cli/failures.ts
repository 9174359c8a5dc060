import { codeOf, messageOf, VarveError } from "../lib/errors.ts";
import { scrub } from "../lib/secrets.ts";

const KEPT = "Nothing is lost: run the same command again afterwards.";
const DISK: [RegExp, string][] = [
  [
    /ENOSPC|EDQUOT|EFBIG|No space left|quota exceeded|File too large/i,
    `The disk is full. Free some space for the lake, or for the cache of one on S3. ${KEPT}`,
  ],
  [
    /EACCES|EROFS|Permission denied|Read-only file system/i,
    "Give this user the right to write there, or choose another --lake.",
  ],
  [/(EPERM|ENOTSUP|EXDEV).*link/, "A lake needs one file system with hard links. Choose another --lake."],
  [/ENOTDIR|EEXIST|EISDIR|ENOENT|EPERM/, "Check that --lake, and any other path that was given, is what it should be."],
  [/EMFILE|ENFILE|Too many open files/, `Raise the limit on open files (ulimit -n). ${KEPT}`],
  [/EIO|Input\/output error/, `Check the disk. ${KEPT}`],
];

/** One message with the next step. Only a failure that varve did not foresee shows its stack. */
export function describeFailure(error: unknown): { message: string; exitCode: number } {
  if (error instanceof VarveError) return error;
  if ((error as Error).name === "AbortError") return { message: `Stopped before the end. ${KEPT}`, exitCode: 1 };
  const text = messageOf(error).split("\n")[0]!;
  const advice =
    codeOf(error) || /^(IO|TransactionContext) Error/.test(text)
      ? DISK.find(([pattern]) => pattern.test(text))?.[1]
      : undefined;
  return {
    message: advice
      ? `${text}. ${advice}`
      : `This is a fault in varve; please report it.\n${scrub((error as Error).stack ?? text)}`,
    exitCode: 1,
  };
}
