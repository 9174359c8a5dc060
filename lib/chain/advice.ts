import { extract, familyOf } from "./extract.ts";
import { FAMILIES, type FamilyName } from "./families.ts";
import { PRESETS, type Rules } from "./presets.ts";
import { ProofError } from "./proofs.ts";
import type { Reply } from "./reply.ts";
import { LATER_HEADER_FIELDS } from "./rows.ts";

const KNOWN_HEADER_KEYS = new Set([
  ..."number hash parentHash timestamp miner difficulty totalDifficulty nonce mixHash extraData size".split(" "),
  ..."sha3Uncles uncles logsBloom stateRoot transactionsRoot receiptsRoot transactions gasUsed gasLimit".split(" "),
  ..."baseFeePerGas withdrawalsRoot withdrawals blobGasUsed excessBlobGas parentBeaconBlockRoot requestsHash".split(
    " ",
  ),
  ...LATER_HEADER_FIELDS,
]);

function passes(reply: Reply, rules: Rules): boolean {
  try {
    extract(reply, { ...rules, traces: false });
    return true;
  } catch {
    return false;
  }
}

/** Why a block may keep failing, and the configuration under which it would pass. It only advises: nothing weakens. */
export function explainRejection(error: unknown, reply: Reply, rules: Rules): string {
  const otherNode = "Use another node with --rpc.";
  if (!(error instanceof ProofError)) return `The node's reply is malformed. ${otherNode}`;
  const unknown = Object.keys(reply.block).filter((key) => !KNOWN_HEADER_KEYS.has(key) && /^\w{1,40}$/.test(key));
  const keys =
    error.check === "header_hash" && unknown.length
      ? ` Header fields that varve does not know: ${unknown.join(", ")}.`
      : "";
  const failed = `The check that fails is ${error.check}.${keys}`;
  const { chainId } = rules;
  const family = (Object.keys(FAMILIES) as FamilyName[]).find(
    (name) => FAMILIES[name].checks.includes(error.check) && passes(reply, { chainId, family: name }),
  );
  const checks = (rules.checks ?? familyOf(rules).checks).filter((check) =>
    passes(reply, { ...rules, checks: [check] }),
  );
  const lines = `in varve.yaml:\n  chains:\n    - id: ${chainId}\n      ${family ? `family: ${family}` : `checks: [${checks.join(", ")}]`}`;
  if (family)
    return `${failed} The block passes under the rules of the ${family} family. If the chain is one of those, say so ${lines}`;
  const likely = PRESETS[chainId]
    ? "The node is probably serving damaged data, or the chain has forked since this release."
    : "Either the node serves damaged data, or this chain does not follow Ethereum's rules here.";
  return `${failed} ${likely} ${otherNode} If every node agrees, name the checks that apply ${lines}`;
}
