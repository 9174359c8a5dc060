import { dirname, resolve } from "node:path";
import { isMap, isPair, isScalar, LineCounter, type Node, parseDocument, visit } from "yaml";
import { z } from "zod";
import { CHECKS } from "../lib/chain/presets.ts";
import { messageOf, UsageError } from "../lib/errors.ts";
import { readText } from "./files.ts";
import { parseBoolean, parseCount, parseFinality, parseMemory, parseName, parsePositive } from "./values.ts";
import { expand } from "./variables.ts";

const text = z.string();

const parsed = <Value>(parse: (text: string) => Value) =>
  text.transform((value, context) => {
    try {
      return parse(expand(value));
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
      return z.NEVER;
    }
  });

/** Keys in any letter case. One with nothing after it is as good as absent. */
const section = <Shape extends z.ZodRawShape>(shape: Shape) => {
  const isLeftBlank = ([key, item]: [string, unknown]): boolean =>
    key in shape && ["", "~", "null"].includes(item as string);
  function tidy(value: unknown): unknown {
    if (value?.constructor !== Object) return value;
    const entries = Object.entries(value).map(([key, item]): [string, unknown] => [key.toLowerCase(), item]);
    return Object.fromEntries(entries.filter((entry) => !isLeftBlank(entry)));
  }
  const error = (issue: z.core.$ZodRawIssue): string | undefined =>
    issue.code === "unrecognized_keys"
      ? `"${issue.keys[0]}" is not a setting. Here they are: ${Object.keys(shape).join(", ")}.`
      : undefined;
  return z.preprocess(tidy, z.strictObject(shape, { error }));
};

const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((value) => [value ?? []].flat(), z.array(item).min(1, "at least one value is needed."));
/** A section that may be written as its main value alone. */
const shortFor = <Shape extends z.ZodRawShape>(key: string, shape: Shape) =>
  z.preprocess((value) => (value?.constructor === Object ? value : { [key]: value }), section(shape));
const choice = <const Values extends readonly [string, ...string[]]>(values: Values) =>
  z.preprocess((value) => String(value).toLowerCase(), z.enum(values));
const count = parsed(parseCount);
const flag = parsed(parseBoolean);

const contract = shortFor("address", {
  address: oneOrMore(text).optional(),
  factory: oneOrMore(
    section({ address: oneOrMore(text), event: oneOrMore(text), parameter: oneOrMore(text) }),
  ).optional(),
  abi: oneOrMore(shortFor("file", { file: text, from_block: count.optional() })).optional(),
  from_block: count.optional(),
  deployed_at: count.optional(),
  rename: z.record(text, text).optional(),
  standard: z.preprocess((value) => String(value).replace(/[\s-]/g, ""), choice(["erc20", "erc721"])).optional(),
  symbol: text.optional(),
  decimals: count.pipe(z.number().max(255)).optional(),
  wrapper: flag.optional(),
}).refine(({ address, factory }) => address || factory, "a contract needs an address or a factory.");

const chain = section({
  id: count.optional(),
  rpc: oneOrMore(text).optional(),
  rps: parsed(parsePositive).optional(),
  finality: parsed(parseFinality).optional(),
  traces: flag.optional(),
  start: count.optional(),
  family: text.toLowerCase().optional(),
  checks: z.array(choice(CHECKS)).optional(),
  batches: oneOrMore(section({ from: count, size: parsed(parsePositive) }))
    .refine(
      (grid) => grid.every(({ from }, at) => (at ? from > grid[at - 1]!.from : from === 0)),
      "the first delimiter must be from: 0, and each later one higher.",
    )
    .optional(),
  scope: choice(["all", "contracts"]).optional(),
  contracts: z.record(parsed(parseName), contract).optional(),
});

const schema = section({
  chains: oneOrMore(chain).optional(),
  models: text.optional(),
  model_memory: parsed(parseMemory).optional(),
  lake: text.optional(),
  kafka: shortFor("brokers", {
    brokers: oneOrMore(text)
      .transform((brokers) => brokers.join())
      .optional(),
    ...Object.fromEntries(
      [
        "ssl",
        "ssl_ca",
        "ssl_cert",
        "ssl_key",
        "sasl_mechanism",
        "sasl_username",
        "sasl_password",
        "replication_factor",
        "retention_hours",
      ].map((key) => [key, text.optional()]),
    ),
  }).optional(),
  registry: text.optional(),
  prefix: text.optional(),
  db: text.optional(),
  served: z
    .preprocess(
      (value) => (typeof value === "string" ? { enabled: value } : value),
      section({
        enabled: flag.optional(),
        balances: choice(["all", "contracts"]).optional(),
        window_days: parsed(parsePositive).optional(),
        prune: flag.optional(),
      }),
    )
    .optional(),
});

export type ChainEntry = z.infer<typeof chain>;

export interface Config extends z.infer<typeof schema> {
  /** A path in the file, from the file's folder. */
  pathOf(path: string): string;
  /** `varve.yaml:12` for a setting, or for the nearest one around it that is written. */
  where(...path: PropertyKey[]): string;
}

/** Every scalar is read as text, so that YAML cannot turn an address into a number. */
export function readConfig(file: string): Config {
  const lineCounter = new LineCounter();
  const document = parseDocument(readText(file).replace(/\r(?!\n)/g, "\n"), {
    schema: "failsafe",
    lineCounter,
    prettyErrors: false,
    merge: true,
    // Its own check takes quadratic time, which shows with thousands of contracts.
    uniqueKeys: false,
  });
  const lineOf = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  const [broken] = document.errors;
  // YAML's own messages may quote the line, which may hold a key.
  if (broken)
    throw new UsageError(`${lineOf(broken.pos[0])}: this is not valid YAML: ${broken.message.split(/:|"/)[0]}.`);
  visit(document, {
    Map(_, { items }) {
      // Each `<<` has a symbol of its own as its value, so a map may merge several others.
      const seen = new Set<unknown>();
      const again = items.find(({ key }) => isScalar(key) && seen.size === seen.add(key.value).size)?.key;
      if (again) throw new UsageError(`${lineOf((again as Node).range?.[0])}: this key is given twice. Keep one.`);
    },
  });

  function where(...path: PropertyKey[]): string {
    const parent = document.getIn(path.slice(0, -1), true);
    const pair = isMap(parent)
      ? parent.items.find(
          (item) => isPair(item) && String(item.key).toLowerCase() === String(path.at(-1)).toLowerCase(),
        )
      : undefined;
    const node = (pair?.key ?? document.getIn(path, true)) as Node | undefined;
    return node?.range || path.length === 0 ? lineOf(node?.range?.[0]) : where(...path.slice(0, -1));
  }

  let data: unknown;
  try {
    data = document.toJS() || {};
  } catch (error) {
    throw new UsageError(`${file}: ${messageOf(error)}.`);
  }
  const result = schema.safeParse(data);
  if (result.success)
    return { ...result.data, where, pathOf: (path) => resolve(dirname(file), expand(path).replaceAll("\\", "/")) };
  const issue = result.error.issues.find(({ code }) => code === "unrecognized_keys") ?? result.error.issues[0]!;
  const message = issue.code === "invalid_key" ? issue.issues[0]!.message : issue.message;
  const names = issue.path.filter((part) => typeof part === "string").join(".");
  throw new UsageError(
    `${where(...issue.path, ...(issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : []))}: ${names && `${names}: `}${message}`,
  );
}
