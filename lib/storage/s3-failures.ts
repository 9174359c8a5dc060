import { messageOf, OutageError, VarveError } from "../errors.ts";

const LASTING: [RegExp, string][] = [
  [/NoSuchBucket|InvalidBucketName/, "Make the bucket, or change --lake."],
  [/RequestTimeTooSkewed/, "Set this machine's clock."],
  [/AuthorizationHeaderMalformed|PermanentRedirect|Region/, "Set AWS_REGION to the bucket's region."],
  [
    /CredentialsProviderError|ExpiredToken|HTTP 40[13]/,
    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the bucket's policy.",
  ],
  [/certificate|CERT_|EPROTO/, "Check the scheme of AWS_ENDPOINT_URL. A private CA goes in NODE_EXTRA_CA_CERTS."],
];

export const statusOf = (error: unknown): number | undefined =>
  (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;

export const noConditionalWrites = (location: string): VarveError =>
  new VarveError(
    `${location} does not honour conditional writes (If-None-Match), which keep two writers apart. ` +
      "Point --lake or AWS_ENDPOINT_URL at a store that does.",
  );

/** Sorts a failure of the SDK by what helps: a change of settings, or waiting. */
export function explain(error: unknown, location: string): Error {
  const { name, code, path, syscall } = error as NodeJS.ErrnoException;
  // The local disk, which holds the cache, is no fault of the store.
  const isLocal = path !== undefined || (syscall === "write" && /ENOSPC|EDQUOT|EFBIG|EIO/.test(code!));
  if (error instanceof VarveError || isLocal) return error as Error;
  const status = statusOf(error);
  const said = messageOf(error).split("\n")[0]!.replace(/\.$/, "");
  const failure = `${location}: ${said}${status ? ` (${name}, HTTP ${status})` : ""}.`;
  // The code of an absent file, so that callers need not know the store.
  if (name === "NoSuchKey") return Object.assign(new VarveError(`${failure} Run varve verify.`), { code: "ENOENT" });
  const advice = LASTING.find(([pattern]) => pattern.test(`${name} ${code} ${said} HTTP ${status}`))?.[1];
  if (advice) return new VarveError(`${failure} ${advice}`);
  const mayPass = !status || status >= 500 || [408, 409, 429].includes(status) || name === "RequestTimeout";
  const advised = `${failure} Check the store, AWS_ENDPOINT_URL and AWS_REGION.`;
  return mayPass ? new OutageError("lake", advised) : new VarveError(advised);
}
