import { dirname, resolve } from "node:path";
import { isMap, isPair, isScalar, LineCounter, type Node, parseDocument, visit } from "yaml";
import { z } from "zod";
import { CHECKS } from "../lib/chain/presets.ts";
import { messageOf, UsageError } from "../lib/errors.ts";
import { readText } from "./files.ts";
import { parseBoolean, parseCount, parseFinality, parseMemory, parseName, parsePositive } from "./values.ts";
import { expand, VARIABLE } from "./variables.ts";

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
  function error(issue: z.core.$ZodRawIssue): string | undefined {
    if (issue.code !== "unrecognized_keys") return undefined;
    // In braces, the part of an unquoted password after a comma is a key with no value.
    const isAlone = Object(issue.input)[issue.keys[0]!] === null;
    if (isAlone) return `a word stands where a setting should. ${QUOTE}`;
    return `"${issue.keys[0]}" is not a setting. Here they are: ${Object.keys(shape).join(", ")}.`;
  }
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
  headers: z.record(text.regex(/^[\w!#$%&'*+.^`|~-]+$/, "this is not the name of a header."), text).optional(),
  rps: parsed(parsePositive).optional(),
  finality: parsed(parseFinality).optional(),
  traces: flag.optional(),
  start: count.optional(),
  family: text.toLowerCase().optional(),
  checks: z
    .preprocess(
      (value) => ([value].flat().every((item) => typeof item === "string") ? [{ only: value }] : [value].flat()),
      z.array(section({ from_block: count.default(0), only: z.array(choice(CHECKS)).optional() })),
    )
    .refine(
      (spans) => spans.every((span, at) => !at || span.from_block > spans[at - 1]!.from_block),
      "each from_block must be higher than the one before.",
    )
    .optional(),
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
        "sasl_token_url",
        "sasl_token_file",
        "sasl_scope",
        "sasl_extensions",
        "compression",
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

const QUOTE = "Put quotes around a value that starts with a sign or holds a colon, a comma or a #.";
/** By the error's code, since YAML's own messages quote the line, which may hold a key. */
const YAML_ADVICE: [RegExp, string][] = [
  [/TAB/, "Indent with spaces, not tabs."],
  [
    /BAD_INDENT|MULTILINE_IMPLICIT_KEY|BLOCK_AS_IMPLICIT_KEY/,
    `Check the indentation, and that each bracket is closed. ${QUOTE}`,
  ],
  [/MISSING_CHAR/, `A closing quote or bracket, a comma, a colon or a dash is missing. ${QUOTE}`],
  [/BAD_DQ_ESCAPE/, "Put single quotes around a value that holds a backslash."],
  [/MULTIPLE_DOCS/, "Remove the --- line."],
  [/./, QUOTE],
];

/** In `[${A}, ${B}]` YAML would take the braces for its own, so they are hidden from it as private-use characters. */
const PRIVATE_USE = 0xe000;
const disguised = (variable: string): string =>
  variable.includes("\n")
    ? variable
    : variable.replace(/[{}[\],]/g, (sign) => String.fromCharCode(PRIVATE_USE + sign.charCodeAt(0)));
const undisguised = (text: string): string =>
  text.replace(/[\ue000-\ue07f]/g, (sign) => String.fromCharCode(sign.charCodeAt(0) - PRIVATE_USE));

/** Every scalar is read as text, so that YAML cannot turn an address into a number. */
export function readConfig(file: string): Config {
  const lineCounter = new LineCounter();
  const source = readText(file)
    .replace(/\r(?!\n)/g, "\n")
    .replace(VARIABLE, disguised);
  const document = parseDocument(source, {
    schema: "failsafe",
    lineCounter,
    prettyErrors: false,
    merge: true,
    // Its own check takes quadratic time, which shows with thousands of contracts.
    uniqueKeys: false,
  });
  const lineOf = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  const invalid = (offset: number | undefined, advice: string): Error =>
    new UsageError(`${lineOf(offset)}: this is not valid YAML. ${advice}`);
  // A value that starts with "!" is a tag to YAML, which would drop it with only a warning.
  const [broken] = [
    ...document.errors,
    ...document.warnings.filter(({ code, pos }) => code === "TAG_RESOLVE_FAILED" && !source.startsWith("!!", pos[0])),
  ];
  if (broken) throw invalid(broken.pos[0], YAML_ADVICE.find(([codes]) => codes.test(broken.code))![1]);
  const anchors = new Set<string | undefined>();
  visit(document, { Node: (_, { anchor }) => void anchors.add(anchor) });
  visit(document, {
    Scalar(_, scalar) {
      if (typeof scalar.value === "string") scalar.value = undisguised(scalar.value);
    },
    Alias(_, alias) {
      if (!anchors.has(alias.source)) throw invalid(alias.range?.[0], `No anchor has this name. ${QUOTE}`);
    },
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
