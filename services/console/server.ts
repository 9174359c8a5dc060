import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { codeOf, messageOf, UsageError, VarveError } from "../../lib/errors.ts";

export interface Reply {
  status?: number;
  type: string;
  body: string | Buffer;
}

export type Routes = Map<string, (parameters: URLSearchParams) => Reply | Promise<Reply>>;

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
  allow: "GET, HEAD",
};

export const json = (value: unknown, status = 200): Reply => ({
  status,
  type: "application/json",
  body: JSON.stringify(value),
});

const isLoopback = (host: string): boolean => /^(localhost|(::ffff:)?127(\.\d+){3}|::1|\[::1\])$/.test(host);

async function answer(routes: Routes, request: IncomingMessage, isLocalName?: (name: string) => boolean) {
  // A site that points its own name at 127.0.0.1 could otherwise read the console through a visitor's browser.
  if (isLocalName && !isLocalName(URL.parse(`http://${request.headers.host}`)?.hostname ?? ""))
    return json({ error: "This console answers only to localhost. To serve other names, give --host." }, 403);
  if (request.method !== "GET" && request.method !== "HEAD") return json({ error: "The console is read-only." }, 405);
  const url = URL.parse(request.url ?? "", "http://localhost");
  const route = url && routes.get(url.pathname);
  if (!route) return json({ error: "There is no such page." }, 404);
  try {
    return await route(url.searchParams);
  } catch (error) {
    return json({ error: messageOf(error) }, error instanceof UsageError ? 400 : 503);
  }
}

function explain(error: unknown, host: string, port: number): VarveError {
  if (codeOf(error) === "EADDRINUSE")
    return new VarveError(`Port ${port} on ${host} is in use. Choose another with --port, or --port 0 for any.`);
  if (codeOf(error) === "EACCES") return new UsageError(`This user may not listen on port ${port}. Change --port.`);
  return new UsageError(`Cannot listen on ${host}: ${messageOf(error)}. Give --host an address of this machine.`);
}

/** A read-only HTTP server. */
export async function listen(routes: Routes, host: string, port: number) {
  if (port > 65_535) throw new UsageError("--port must be from 0 to 65535.");
  // Node takes an empty host for every interface.
  if (host === "") throw new UsageError("--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.");
  const server = createServer();
  await once(server.listen(port, host), "listening").catch((error) => {
    throw explain(error, host, port);
  });
  const bound = server.address() as AddressInfo;
  const isLocalName = (name: string): boolean => isLoopback(name) || name === host.toLowerCase();
  server.on("request", async (request, response) => {
    const { status, type, body } = await answer(routes, request, isLoopback(bound.address) ? isLocalName : undefined);
    response.writeHead(status ?? 200, { ...HEADERS, "content-type": type }).end(body);
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${bound.port}/`,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}
