// Where the tokens of SASL OAUTHBEARER come from.
import { codeOf, messageOf, OutageError, UsageError, VarveError } from "../errors.ts";
import { hostOf, keepSecret, keepUrlSecret } from "../secrets.ts";

export type TokenSource = () => Promise<string>;

export interface Client {
  url: string;
  id: string;
  secret: string;
  scope?: string;
}

const MSK_SIGNER = "aws-msk-iam-sasl-signer-js";

async function askToken({ url, id, secret, scope }: Client): Promise<{ token: string; seconds: number }> {
  const failure = `The token endpoint at ${hostOf(url)}`;
  const login = Buffer.from(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`).toString("base64");
  keepSecret(login);
  const [{ fetch, ProxyAgent }, { proxyFor }] = await Promise.all([import("undici"), import("../rpc/transport.ts")]);
  const response = await fetch(url, {
    method: "POST",
    headers: { authorization: `Basic ${login}` },
    body: new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) }),
    signal: AbortSignal.timeout(5000),
    dispatcher: proxyFor(url) ? new ProxyAgent(proxyFor(url)) : undefined,
  }).catch((error) => {
    throw new OutageError("kafka", `${failure}: ${messageOf(error.cause ?? error)}. Check KAFKA_SASL_TOKEN_URL.`);
  });
  const { access_token: token, expires_in = 0 } = Object(await response.json().catch(() => {}));
  if (typeof token === "string") return { token, seconds: Number(expires_in) };
  const refusal = `${failure} gives no token (HTTP ${response.status}).`;
  if (response.status >= 500 || response.status === 429) throw new OutageError("kafka", refusal);
  throw new VarveError(`${refusal} Check KAFKA_SASL_USERNAME, KAFKA_SASL_PASSWORD and KAFKA_SASL_SCOPE.`);
}

/** OAuth's client credentials. A token serves every connection for half of its life. */
export function clientCredentials(client: Client): TokenSource {
  keepUrlSecret(client.url);
  let [held, until] = [Promise.resolve(""), 0];
  async function renew(): Promise<string> {
    let seconds = 0;
    until = Number.POSITIVE_INFINITY;
    try {
      const given = await askToken(client);
      seconds = given.seconds;
      return given.token;
    } finally {
      until = Date.now() + 500 * seconds;
    }
  }
  return () => {
    if (Date.now() >= until) held = renew();
    return held;
  };
}

/** Amazon MSK's IAM, with whatever credentials the AWS SDK finds. */
export const mskIam =
  (region: string): TokenSource =>
  async () => {
    const signer = await import(MSK_SIGNER).catch((error) => {
      if (codeOf(error) !== "ERR_MODULE_NOT_FOUND") throw error;
      throw new UsageError(`aws-msk-iam needs AWS's signer. Install it beside varve: npm install ${MSK_SIGNER}`);
    });
    try {
      return (await signer.generateAuthToken({ region })).token;
    } catch (error) {
      const failure = `No token for MSK: ${messageOf(error)}. Check AWS's variables, profile or role.`;
      throw new OutageError("kafka", failure, { isDoubtful: true });
    }
  };
