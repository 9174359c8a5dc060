import { checksOf, extract, unknownOf } from "./extract.ts";
import { FAMILIES, type FamilyName } from "./families.ts";
import { unknownHeaderKeys } from "./forks.ts";
import { type Check, PRESETS, type Rules } from "./presets.ts";
import { ProofError } from "./proofs.ts";
import type { Reply } from "./reply.ts";

function passes(reply: Reply, rules: Rules): boolean {
  try {
    extract(reply, { ...rules, traces: false });
    return true;
  } catch {
    return false;
  }
}

const familyFor = ({ block, receipts }: Reply, chainId: number, check: Check): FamilyName | undefined =>
  (Object.keys(FAMILIES) as FamilyName[]).find(
    (family) =>
      FAMILIES[family].checks.includes(check) &&
      !FAMILIES[family].settlesLater &&
      passes({ block, receipts }, { chainId, family }),
  );

const entryWith = (chainId: number, line: string): string =>
  `in varve.yaml:\n  chains:\n    - id: ${chainId}\n      ${line}`;

const familyAdvice = (chainId: number, family: FamilyName): string =>
  `The block passes under the rules of the ${family} family. If the chain is one of those, say so ${entryWith(chainId, `family: ${family}`)}`;

/** Why a block may keep failing, and the configuration under which it would pass. It only advises: nothing weakens. */
export function explainRejection(error: unknown, reply: Reply, rules: Rules): string {
  const otherNode = "Use another node with --rpc.";
  if (!(error instanceof ProofError)) return `The node's reply is malformed. ${otherNode}`;
  const unknown = error.check === "header_hash" ? unknownHeaderKeys(reply.block) : [];
  const keys = unknown.length > 0 ? ` Header fields that varve does not know: ${unknown.join(", ")}.` : "";
  const failed = `The check that fails is ${error.check}.${keys}`;
  const [{ chainId }, number] = [rules, Number(reply.block.number)];
  const family = familyFor(reply, chainId, error.check);
  if (family) return `${failed} ${familyAdvice(chainId, family)}`;
  const checks = checksOf(rules, number).filter((check) =>
    passes(reply, { ...rules, checks: [check], laterChecks: undefined }),
  );
  const likely = PRESETS[chainId]
    ? "The node is probably serving damaged data, or the chain has forked since this release."
    : "Either the node serves damaged data, or this chain does not follow Ethereum's rules here.";
  const line = `checks: { from_block: ${number}, only: [${checks.join(", ")}] }`;
  return `${failed} ${likely} ${otherNode} If every node agrees, name the checks that apply ${entryWith(chainId, line)}`;
}

/** For a block that was taken with a transaction of an unknown type. */
export function explainUnknownType(reply: Reply, rules: Rules): string {
  const type = Number(unknownOf(reply, rules)[0].type).toString(16);
  const marked = [...reply.rawTransactions!.values()].every(Boolean)
    ? "Its bytes are proved and stored, and its row is marked is_unproved."
    : "The node does not give its bytes, so the block's transactions are marked is_unproved: see varve status.";
  const family = PRESETS[rules.chainId] ? undefined : familyFor(reply, rules.chainId, "transactions_root");
  const advice = family ? familyAdvice(rules.chainId, family) : "A later release may know the type.";
  return `Block ${Number(reply.block.number)} has a transaction of unknown type 0x${type}. ${marked} The logs are proved. ${advice}`;
}
