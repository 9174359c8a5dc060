// The files that users write: varve.yaml, ABIs and data files.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { id, toBeHex, toTwos } from "ethers";
import { describe, expect, test } from "vitest";
import { readConfig } from "../cli/config.ts";
import { contractsOf } from "../cli/contracts.ts";
import { readModels } from "../cli/models.ts";
import { compileEvent } from "../lib/abi/decode.ts";
import { parseAbi } from "../lib/abi/load.ts";
import { Workshop } from "../lib/lake/workshop.ts";
import { atEnd, folder, ROOT } from "./support/cli.ts";

const ADDRESS = "0x00000000000000000000000000000000000fa017";
const utf16 = (text: string) => Buffer.from(text, "utf16le");

describe("varve.yaml", () => {
  function contractsIn(yaml: string | Buffer, files = {}) {
    const config = readConfig(join(folder({ "varve.yaml": yaml, ...files }), "varve.yaml"));
    return contractsOf(config, config.chains[0]);
  }
  const withVault = (entry: string) => `chains:\n  - contracts:\n      vault: ${entry}\n`;

  test.each([
    ["an address that YAML would read as a number", withVault(ADDRESS)],
    ["a byte-order mark and CRLF", `\ufeff${withVault(ADDRESS).replaceAll("\n", "\r\n")}`],
    [
      "keys in another case, and blank ones",
      `${withVault(`{ Address: [${ADDRESS}], symbol: ~ }`)}    traces:\nmodels:\n`,
    ],
  ])("takes %s", (_, yaml) => {
    expect(contractsIn(yaml)).toEqual([{ name: "vault", addresses: [ADDRESS], fromBlock: 0, abis: [] }]);
  });

  const abi = [{ type: "event", name: "Ping", inputs: [{ name: "n", type: "uint" }] }];
  test.each([
    ["an array", JSON.stringify(abi)],
    ["an artifact", `\ufeff${JSON.stringify({ abi })}`],
    ["Etherscan's reply", JSON.stringify({ status: "1", result: JSON.stringify(abi) })],
    ["Etherscan's source reply", JSON.stringify({ status: "1", result: [{ ABI: JSON.stringify(abi) }] })],
    ["solc's metadata", JSON.stringify({ compiler: {}, output: { abi } })],
    ["solc's output", JSON.stringify({ contracts: { "a.sol": { IVault: { abi: [] }, Vault: { abi } } } })],
    ["what solc prints", `\n======= a.sol:Vault =======\nContract JSON ABI\n${JSON.stringify(abi)}\n`],
    [
      "a module",
      "export const vaultAbi = [\n  { type: 'event', name: 'Ping', inputs: [{ name: 'n', type: 'uint' }], },\n] as const;\n",
    ],
    ["event lines", "event Ping(uint n);\r\n"],
  ])("D17: an ABI file may be %s", (_, text) => {
    const [{ abis }] = contractsIn(withVault(`{ address: ${ADDRESS}, abi: .\\abi\\v1 }`), { "abi/v1": text });
    expect(abis).toMatchObject([{ events: [{ signature: "Ping(uint256)" }] }]);
  });

  test.each([
    ["chains:\n  - tracs: true", /varve.yaml:2: chains: "tracs" is not a setting/],
    ["chains:\n  - traces: maybe", /varve.yaml:2: .*neither true nor false/],
    ["chains:\n\t- id: 1", /varve.yaml:2: this is not valid YAML. Indent with spaces/],
    [`${withVault(ADDRESS)}      vault: ${ADDRESS}`, /varve.yaml:4: this key is given twice/],
    [withVault("0x1234"), /varve.yaml:3: vault: "0x1234" is not an address/],
    [`${withVault(ADDRESS)}      zwei: ${ADDRESS}`, /varve.yaml:4: zwei: .* already belongs to vault/],
    [withVault(`{ address: ${ADDRESS}, abi: absent.json }`), /varve.yaml:3: vault: There is no file .*absent.json/],
    [withVault(`{ address: ${ADDRESS}, abi: broken.json }`), /broken.json, line 2: broken JSON/],
    [utf16("\ufeffchains: []"), /varve.yaml is not UTF-8 text/],
    [utf16("chains: []"), /varve.yaml is not UTF-8 text/],
  ])("refuses %j with the place and the cause", (yaml, message) => {
    expect(() => contractsIn(yaml, { "broken.json": '[\n{"type" "event"}]' })).toThrow(message);
  });
});

describe("YAML's own signs", () => {
  const read = (yaml: string) => readConfig(join(folder({ "varve.yaml": yaml }), "varve.yaml"));
  const variable = (text: string) => `$\x7b${text}}`;

  test("variables need no quotes in brackets", () => {
    const urls = [variable("A"), `https://host/${variable("B:-x,y")}`];
    expect(read(`chains: [{ rpc: [${urls.join(", ")}] }]`).chains[0].rpc).toEqual(urls);
  });

  test.each(["*", "!", "@", "|", ">", "%", "`", "[", "{", '"', "a: ", '"\\'])(
    "a password that starts with %s is not echoed",
    (sign) => {
      expect(() => read(`kafka:\n  sasl_password: ${sign}Hunter2\n`)).toThrow(
        /^(?!.*unter2).*varve.yaml:\d: this is not valid YAML/,
      );
    },
  );

  test("nor is one that a comma cuts in two", () => {
    expect(() => read("kafka: { sasl_password: a,hunter2 }")).toThrow(/^(?!.*unter2).*Put quotes/);
  });
});

test("a Vyper decimal is exact decimal text", () => {
  const [event] = parseAbi("event Rate(fixed168x10 rate)", "");
  expect(event.topic0).toBe(id("Rate(fixed168x10)"));
  const log = (value: bigint) => ({
    topic0: event.topic0,
    topic1: null,
    topic2: null,
    topic3: null,
    data: toBeHex(toTwos(value, 256), 32),
  });
  expect([15_000_000_000n, -5n].map((value) => compileEvent(event)(log(value)))).toEqual([
    ["1.5000000000"],
    ["-0.0000000005"],
  ]);
});

describe("a data file", () => {
  const workshop = new Workshop(folder());
  atEnd(() => workshop.close());
  async function load(content: string | Buffer) {
    const [{ columns, file }] = (await readModels(folder({ "prices.csv": content }), workshop)).seeds;
    return { columns, rows: (await workshop.engine.rows(`FROM '${file.key}'`)).map(Object.values) };
  }
  const PRICES = "date,token,price_usd\n2024-01-01,0xab,1.5\n2024-01-02,0xab,2\n2024-01-03,0xab,\n";

  test.each([
    ["plain", PRICES],
    [
      "from a spreadsheet",
      `\ufeff${PRICES.replace("price_usd", "Price (USD)").replaceAll(",", ";").replaceAll("\n", "\r\n")};;\r\n`,
    ],
    ["with mixed line ends and a line of spaces", PRICES.replace("\n", "\r\n  \n")],
    ["with a separator after each line", PRICES.replaceAll("\n", ",\n")],
    ["under a title", `Prices,,\n"From the desk, daily",,\n\n${PRICES}`],
    ["under a bare title", `Prices\n${PRICES}`],
    ["with decimal commas", PRICES.replaceAll(",", ";").replace("1.5", "1,5")],
    ["with a currency sign", PRICES.replace("1.5", "$1.50")],
    ["with days before months' names", PRICES.replace(/2024-01-0(\d)/g, "$1 Jan 2024")],
    ["with months' names first", PRICES.replace(/2024-01-0(\d)/g, '"January $1, 2024"')],
    ["with checksummed addresses and midnight times", PRICES.replaceAll(",0xab", " 00:00:00 UTC, 0xAb")],
  ])("%s gives the same table", async (_, text) => {
    expect(await load(text)).toEqual({
      columns: { date: "DATE", token: "VARCHAR", price_usd: "DOUBLE" },
      rows: [
        ["2024-01-01", "0xab", 1.5],
        ["2024-01-02", "0xab", 2],
        ["2024-01-03", "0xab", null],
      ],
    });
  });

  test.each([
    ['"Date(UTC)","Value"\n"1/9/2024","2344.10"\n"1/28/2024","1"\n', "2024-01-09"],
    ["Datum;Wert\n09.01.2024;2.344,1\n28.01.2024;1\n", "2024-01-09"],
    ['day,value\n1/9/24,"2,344.1"\n1/28/24,1\n', "2024-01-09"],
    ["time,value\n9/1/2024 1:30 PM,2344.1\n28/1/2024 0:00,1\n", "2024-01-09 13:30:00"],
  ])("one value settles the order of a column: %j", async (text, first) => {
    expect((await load(text)).rows[0]).toEqual([first, 2344.1]);
  });

  test("the header of a single column is no title", async () => {
    expect((await load('label\n"a, b"\n"c, d"\n')).rows).toEqual([["a, b"], ["c, d"]]);
  });

  test("keeps long integers, leading zeros and quoted lines", async () => {
    const long = "9".repeat(70);
    const { rows } = await load(`amount,code,note\n${long},007,"a\n\nb"\n1,12,0xAB\n`);
    expect(rows).toEqual([
      [long, "007", "a\n\nb"],
      ["1", "12", "0xab"],
    ]);
  });

  test.each([
    [
      PRICES.replaceAll("2024-01-0", "01/02/202"),
      /column date holds "01\/02\/202\d", and .* two ways. Write dates year first/,
    ],
    [PRICES.replace("1.5", '"1,500"'), /column price_usd holds "1,500", and .* two ways/],
    [PRICES.replace("1.5", '"1,5"').replace(",2\n", ",2.5\n"), /column price_usd holds "1,5"/],
    [PRICES.replace(/2024-01-0(\d)/g, "1$1/01/24"), /column date .* two ways/],
    [PRICES.replace("0xab,\n", "0xab,#N/A\n"), /column price_usd holds "#N\/A" among numbers/],
    [`${PRICES}Total,,3.5\n`, /column date holds "Total"/],
    [PRICES.replace(/.*\n/, ""), /has no name/],
    [PRICES.replace("1.5", "1,5"), /lines differ in their number of values/],
    ["", /the file is empty/],
    [utf16(`\ufeff${PRICES}`), /prices.csv is not UTF-8 text/],
  ])("%j is refused, not misread", async (content, message) => {
    await expect(load(content)).rejects.toThrow(message);
  });
});

test("a map in varve.yaml may merge several others", () => {
  const cwd = folder({ "varve.yaml": "chains:\n  - &a { id: 1 }\n  - &b { rps: 2 }\n  - <<: *a\n    <<: *b\n" });
  expect(readConfig(join(cwd, "varve.yaml")).chains[2]).toMatchObject({ id: 1, rps: 2 });
});

test.each([
  ["--config", ["status", "--config", "/dev/stdin"], "over 64 MB"],
  ["query -", ["query", "-"], "The query is over 16 MB"],
])("an endless pipe as %s is refused at the limit", (_, args, message) => {
  const command = ["-c", 'yes | "$@"', "sh", process.execPath, join(ROOT, "cli/varve.cjs"), ...args];
  const { status, stderr } = spawnSync("sh", command, { cwd: folder(), encoding: "utf8", timeout: 60_000 });
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});
