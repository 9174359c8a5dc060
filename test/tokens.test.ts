// What a token is: its entry and its ABI beat the shape of its logs.
import { Interface, ZeroAddress } from "ethers";
import { beforeAll, expect, test } from "vitest";
import { Chain } from "./support/chain.ts";
import { folder, statusOf } from "./support/cli.ts";
import { nodeOf, projectAt } from "./support/project.ts";

const [NFT, INDEXED, BARE, ECHO, MULTI, RANGE, VAULT, USER] = [1, 2, 3, 4, 5, 6, 7, 8].map(
  (digit) => `0x${`${digit}`.repeat(40)}`,
);
const logOf = (address: string, event: string, ...values: unknown[]) => {
  const abi = new Interface([`event ${event}`]);
  return { address, ...abi.encodeEventLog(abi.fragments[0], values) };
};
const TRANSFERS = {
  nft: "Transfer(address indexed _from, address indexed _to, uint256 _tokenId)",
  plain: "Transfer(address indexed from, address indexed to, uint256 value)",
  indexed: "Transfer(address indexed from, address indexed to, uint256 indexed value)",
  bare: "Transfer(address from, address to, uint256 value)",
};
const CONSECUTIVE =
  "ConsecutiveTransfer(uint256 indexed first, uint256 last, address indexed from, address indexed to)";
const logs = [
  [logOf(NFT, TRANSFERS.nft, ZeroAddress, USER, 4711)],
  [logOf(INDEXED, TRANSFERS.indexed, ZeroAddress, USER, 25)],
  [logOf(BARE, TRANSFERS.bare, ZeroAddress, USER, 26)],
  [logOf(ECHO, TRANSFERS.plain, ZeroAddress, USER, 100), logOf(ECHO, "Deposit(address indexed, uint256)", USER, 100)],
  [logOf(ECHO, "Withdrawal(address indexed, uint256)", USER, 30), logOf(ECHO, TRANSFERS.plain, USER, ZeroAddress, 30)],
  [logOf(`0x${"f".repeat(39)}e`, TRANSFERS.plain, USER, NFT, 5)],
  [
    logOf(
      MULTI,
      "Transfer(address, address indexed, address indexed, uint256 indexed, uint256)",
      NFT,
      ZeroAddress,
      USER,
      9,
      77,
    ),
  ],
  [logOf(RANGE, CONSECUTIVE, 0, 4, ZeroAddress, USER), logOf(RANGE, CONSECUTIVE, 5, 2n ** 255n, ZeroAddress, USER)],
  [
    logOf(VAULT, "Deposit(uint256 amount)", 1),
    logOf(VAULT, "Deposit(uint128 amount)", 20),
    logOf(VAULT, "Deposit(uint32 assets, bool)", 300, true),
  ],
];
const chain = new Chain({ blocksPerDay: 2, transactions: 0, logsOf: (number) => (number === 1 ? logs : []) }).mine(2);
const yamlOf = (rename: string) => `chains:
  - contracts:
      nft: { address: "${NFT}", abi: nft.json }
      indexed: { address: "${INDEXED}", abi: indexed.abi }
      bare: { address: "${BARE}", standard: ERC-20 }
      echo: { address: "${ECHO}", wrapper: true }
      vault: { address: "${VAULT}", abi: vault.abi, rename: ${rename} }`;
const project = projectAt(
  folder({
    "varve.yaml": yamlOf("{ Deposit.assets: amount }"),
    "nft.json": new Interface([
      `event ${TRANSFERS.nft}`,
      "function ownerOf(uint256) view returns (address)",
    ]).formatJson(),
    "indexed.abi": `event ${TRANSFERS.indexed}\nfunction allowance(address, address) view returns (uint256)`,
    "vault.abi": "event Deposit(uint256 amount)\nevent Deposit(uint128 amount)\nevent Deposit(uint32 assets, bool)",
  }),
);
beforeAll(async () => void (await project.varve("backfill", "--rpc", (await nodeOf(chain)).url, "--blocks", "0:2")));

test("each log is the transfer that its contract means", async () => {
  const rows = await project.ask(
    "SELECT contract, standard, amount, token_id FROM decoded_transfers ORDER BY log_index, batch_index",
  );
  expect(rows.map(Object.values)).toEqual([
    [NFT, "erc721", 1, 4711],
    [INDEXED, "erc20", 25, null],
    [BARE, "erc20", 26, null],
    [ECHO, "erc20", 100, null],
    [ECHO, "erc20", 30, null],
    [MULTI, "erc6909", 77, 9],
    ...[0, 1, 2, 3, 4].map((id) => [RANGE, "erc721", 1, id]),
  ]);
  expect(await project.ask("SELECT balance FROM ez_daily_balances WHERE contract = 'echo'")).toEqual([{ balance: 70 }]);
  expect((await statusOf(project.lake)).undecoded).toMatchObject([{ contract: RANGE, count: 1 }]);
  await project.varve("verify", "--rebuild");
});

test("an upgrade to another width or name leaves one column, which sums all the rows", async () => {
  expect(await project.ask("SELECT sum(amount) AS sum, sum(amount_f64) AS twin FROM decoded_vault_deposit")).toEqual([
    { sum: 321, twin: 321 },
  ]);
  const typo = project.copy();
  typo.write("varve.yaml", yamlOf("{ asets: amount }"));
  expect((await typo.attempt("build")).stderr).toMatch(
    /varve.yaml:7: vault: rename: no event has a parameter asets.*Deposit.assets/,
  );
});
