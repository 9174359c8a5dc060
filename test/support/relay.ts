// A TCP relay on loopback that makes a shared server look killed or paused to one client.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { atEnd } from "./cli.ts";

/** `address` is a URL or `host:port`, and the relay's `url` is the same with its own port. */
export async function startRelay(address: string, ownPort = 0) {
  const port = /127\.0\.0\.1:(\d+)|localhost:(\d+)/.exec(address)!.slice(1).find(Boolean)!;
  const sockets = new Set<Socket>();
  let state: "up" | "killed" | "paused" = "up";
  const server = createServer((client) => {
    if (state === "killed") return void client.resetAndDestroy();
    const onward = connect(Number(port), "127.0.0.1");
    for (const [from, to] of [
      [client, onward],
      [onward, client],
    ]) {
      sockets.add(from);
      from.on("data", (bytes) => to.write(bytes)).on("error", () => {});
      from.on("close", () => sockets.delete(from) && to.end());
      if (state === "paused") from.pause();
    }
  });
  await once(server.listen(ownPort, "127.0.0.1"), "listening");
  function become(next: typeof state) {
    state = next;
    for (const socket of sockets) socket[({ up: "resume", killed: "destroy", paused: "pause" } as const)[next]]();
  }
  atEnd(() => server.close() && become("killed"));
  return { url: address.replace(`:${port}`, `:${(server.address() as AddressInfo).port}`), become };
}
