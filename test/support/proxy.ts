// An HTTP proxy on loopback, to watch or change what a real server is asked.
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { atEnd } from "./cli.ts";

/** `intercept` may change a request's headers, or answer it and return something truthy. */
export async function startProxy(
  target: string,
  intercept?: (request: IncomingMessage, response: ServerResponse) => unknown,
) {
  const seen: string[] = [];
  const server = createServer((incoming, response) => {
    seen.push(`${incoming.method} ${decodeURIComponent(incoming.url!)}`);
    if (intercept?.(incoming, response)) return;
    const { method, headers, url: path } = incoming;
    const onward = request(target, { method, headers, path }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers));
    });
    incoming.on("error", () => onward.destroy()).pipe(onward.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, seen };
}
