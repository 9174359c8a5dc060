import querystring from "node:querystring";

const secrets = new Set<string>();
/** Shorter parts of a URL are words such as `v2` or `eth`, not keys. */
const SHORTEST_KEY = 6;

export function keepSecret(...values: (string | undefined)[]): void {
  for (const value of values) if (value) secrets.add(value).add(encodeURIComponent(value));
}

/** Keeps every part of a URL where a provider may put a key: user info, path, query and subdomain. */
export function keepUrlSecret(text: string): void {
  const url = URL.parse(text);
  keepSecret(text);
  if (!url) return;
  const query = [...url.searchParams].map(([name, value]) => value || name);
  const parts = [url.username, ...url.pathname.split("/"), ...query, ...subdomainsOf(url)];
  const keys = [url.password, ...parts.filter((part) => part.length >= SHORTEST_KEY)];
  keepSecret(...keys, ...keys.map(unescapeUrl));
  // A server's error may quote the Authorization header.
  const login = unescapeUrl(`${url.username}:${url.password}`);
  if (login !== ":") keepSecret(Buffer.from(login).toString("base64"));
}

/** A value is often a scheme and a key, and an error may quote the key alone. */
export function keepHeaderSecret(value: string): void {
  keepSecret(...[value, value.split(" ").at(-1)!].filter((part) => part.length >= SHORTEST_KEY));
}

/** Unlike `decodeURIComponent`, it lets a stray percent sign stand. */
export const unescapeUrl = (part: string): string => querystring.unescape(part);

const subdomainsOf = (url: URL): string[] =>
  /^[\d.]+$/.test(url.hostname) ? [] : url.hostname.split(".").slice(0, -2);

/** `https://KEY.example.com:8545/v2/KEY` gives `example.com:8545`. */
export function hostOf(text: string): string {
  const url = new URL(text);
  return url.host.split(".").slice(subdomainsOf(url).length).join(".");
}

/** For text that varve did not write, such as a library's or a server's error. */
export const scrub = (text: string): string =>
  [...secrets].sort((a, b) => b.length - a.length).reduce((clean, secret) => clean.replaceAll(secret, "***"), text);
