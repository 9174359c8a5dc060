import { compileEvent } from "../abi/decode.ts";
import type { RawLog } from "../abi/event.ts";

/** A decoder for an event that varve knows by heart. A type that ends in `!` is indexed. */
export function knownEvent<Values>(
  name: string,
  topic0: string,
  types: string,
): { topic0: string; read(log: RawLog): Values | undefined } {
  const inputs = types
    .split(",")
    .map((type) => ({ name: "", type: type.replace("!", ""), indexed: type.endsWith("!") }));
  const read = compileEvent({ name, topic0, inputs, signature: `${name}(${types.replaceAll("!", "")})` });
  return { topic0, read: read as (log: RawLog) => Values | undefined };
}
