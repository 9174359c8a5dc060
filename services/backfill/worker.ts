import { parentPort } from "node:worker_threads";
import { ChainNode } from "../../lib/chain/node.ts";
import { messageOf, VarveError } from "../../lib/errors.ts";
import { buffersOf, spareBuffers } from "../../lib/lake/runs.ts";
import { Rpc } from "../../lib/rpc/client.ts";
import { fetchRuns } from "./fetch-runs.ts";
import type { FromWorker, Setup, ToWorker } from "./pool.ts";

// Each worker fetches for itself, since passing a parsed block between threads costs more than parsing it.
const port = parentPort!;
const post = (message: FromWorker, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);
let setup: Setup;
let node: ChainNode;

port.on("message", async (message: ToWorker) => {
  if (!("id" in message)) {
    setup = message;
    const warn = (...warning: [string, string, number?]): void => post({ warning });
    const trouble = (...said: [string, number, boolean?]): void => post({ trouble: said });
    node = new ChainNode(new Rpc(setup.rpc, { signal: new AbortController().signal, warn, trouble }), setup.rules);
    return;
  }
  spareBuffers.push(...message.spares);
  try {
    const fetched = await fetchRuns(node, setup.grid, message.numbers);
    post(
      { id: message.id, fetched },
      fetched.runs.flatMap((run) => buffersOf(run, 0)),
    );
  } catch (error) {
    post({ id: message.id, error: error instanceof VarveError ? messageOf(error) : (error as Error) });
  }
});
