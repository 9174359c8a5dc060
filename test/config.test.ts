// The files that users write: varve.yaml, ABIs and data files.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readConfig } from "../cli/config.ts";
import { contractsOf } from "../cli/contracts.ts";
import { readModels } from "../cli/models.ts";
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
    ["event lines", "event Ping(uint n);\r\n"],
  ])("D17: an ABI file may be %s", (_, text) => {
    const [{ abis }] = contractsIn(withVault(`{ address: ${ADDRESS}, abi: .\\abi\\v1 }`), { "abi/v1": text });
    expect(abis).toMatchObject([{ events: [{ signature: "Ping(uint256)" }] }]);
  });

  test.each([
    ["chains:\n  - tracs: true", /varve.yaml:2: chains: "tracs" is not a setting/],
    ["chains:\n  - traces: maybe", /varve.yaml:2: .*neither true nor false/],
    ["chains:\n\t- id: 1", /varve.yaml:2: this is not valid YAML: Tabs/],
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

  test("keeps long integers, leading zeros and quoted lines", async () => {
    const long = "9".repeat(70);
    const { rows } = await load(`amount,code,note\n${long},007,"a\n\nb"\n1,12,0xAB\n`);
    expect(rows).toEqual([
      [long, "007", "a\n\nb"],
      ["1", "12", "0xab"],
    ]);
  });

  test.each([
    [PRICES.replaceAll("2024-01-0", "01/02/202"), /column date holds "01\/02\/2021". Write dates year first/],
    [PRICES.replace("1.5", '"1,5"'), /column price_usd holds "1,5"/],
    [PRICES.replace("0xab,\n", "0xab,#N/A\n"), /column price_usd holds "#N\/A" among numbers/],
    [`${PRICES}Total,,3.5\n`, /column date holds "Total"/],
    [`Prices,,\n${PRICES}`, /column Prices holds "date"/],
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
