// Fees, transfers and traces of real blocks, against figures worked out elsewhere.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { Catalog } from "../lib/catalog/catalog.ts";
import { extract } from "../lib/chain/extract.ts";
import { traceRows } from "../lib/chain/traces.ts";
import { feesDecoder } from "../lib/decoders/fees.ts";
import { defaultSettings } from "../lib/lake/settings.ts";
import { describeWith, SHARED } from "./support/needs.ts";

function decode(decoder, block) {
  const rows = [];
  decoder.decode(block, { row: (_, row) => rows.push(row), undecoded() {} });
  return rows;
}

const feeWith = (fields, extra = {}) =>
  decode(feesDecoder, {
    header: { base_fee_per_gas: "3" },
    transactions: [
      { gas_used: 21_001, gas_price: "5", blob_gas_used: null, l1_fee: "700", extra: JSON.stringify(extra), ...fields },
    ],
  })[0];

test("F7: the Isthmus operator fee is floored", () => {
  expect(feeWith({}, { operatorFeeScalar: "0x3e8", operatorFeeConstant: "0x9" })).toMatchObject({
    operator_fee: "30",
    total_fee: "105735",
  });
});

test("F8: the Jovian operator fee is a hundred times the scalar", () => {
  expect(
    feeWith({}, { operatorFeeScalar: "0x2", operatorFeeConstant: "0x9", daFootprintGasScalar: "0x190" }),
  ).toMatchObject({ operator_fee: "4200209", blob_fee: "0", total_fee: "4305914" });
});

test("F12: Scroll adds its L1 fee, and an L1 message pays nothing", () => {
  expect(feeWith({}).total_fee).toBe("105705");
  expect(feeWith({ gas_price: "0", l1_fee: "0" })).toMatchObject({ base_fee: "0", tip: "0", total_fee: "0" });
});

describeWith(["shared"], "the corpus", () => {
  const replyOf = (name: string) => JSON.parse(gunzipSync(readFileSync(join(SHARED, `corpus/blocks/${name}.json.gz`))));
  function blockOf(name: string) {
    const reply = replyOf(name);
    return extract(reply, { chainId: Number(reply.chainId) });
  }
  const expected = (path: string) => readFileSync(join(SHARED, "corpus/expected/ethereum-etl", path), "utf8");
  function expectedRows(path: string) {
    const [names, ...lines] = expected(path)
      .trim()
      .split(/\r?\n/)
      .map((line) => line.split(/,(?=(?:[^"]*"[^"]*")*[^"]*$)/));
    return lines.map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at].replaceAll('"', "")])));
  }

  test.each([
    ["F1, F5", "ethereum/47218", 0, { total_fee: "1306772078934000", base_fee: "0" }],
    [
      "F2, F4",
      "ethereum/13998626",
      1,
      { total_fee: "10118257943749976", base_fee: "10010249943749976", tip: "108008000000000" },
    ],
    ["F3", "ethereum/19433903", 129, { total_fee: "9190512453068032", blob_fee: "131072" }],
    ["F6", "optimism-goerli/5003318", 1, { total_fee: "915710806975515", l1_fee: "5777367720" }],
    ["F9", "optimism-sepolia/4089330", 0, { total_fee: "0", base_fee: "0", tip: "0" }],
    ["F10", "arbitrum-sepolia/185232421", 3, { total_fee: "41829800000000" }],
    ["F11", "arbitrum/19000174", 0, { total_fee: "90900027649800" }],
  ])("%s: the fee of %s, transaction %i", (_, name, index, fee) => {
    expect(decode(feesDecoder, blockOf(name))[index]).toMatchObject(fee);
  });

  test("F13: before Bedrock, a transaction from L1 pays its l1Fee alone", () => {
    const l1Fee = `${BigInt(replyOf("optimism/22698").receipts[0].l1Fee)}`;
    expect(decode(feesDecoder, blockOf("optimism/22698"))[0]).toMatchObject({ execution_fee: "0", total_fee: l1Fee });
  });

  test("transfers are ethereum-etl's", () => {
    const ours = ["ethereum/483920", "ethereum/1755635"].flatMap((name) =>
      decode(new Catalog(1, defaultSettings(1)).table("decoded_transfers").decoder, blockOf(name)),
    );
    const theirs = [
      ...expectedRows("test_export_token_transfers_job/block_with_transfers/expected_token_transfers.csv"),
      JSON.parse(
        expected("test_stream/blocks_1755634_1755635/expected_token_transfers.json").replace(
          /"value": (\d+)/,
          '"value": "$1"',
        ),
      ),
    ];
    expect(
      ours.map((row) =>
        [row.contract, row.from_addr, row.to_addr, row.amount, row.transaction_hash, row.log_index].join(),
      ),
    ).toEqual(
      theirs.map((row) =>
        [row.token_address, row.from_address, row.to_address, row.value, row.transaction_hash, row.log_index].join(),
      ),
    );
  });

  const SOURCES = {
    traceBlock: ["test_export_traces_job", (number) => `trace_block_${number}`],
    callTraces: ["test_extract_geth_traces_job", (number) => `debug_traceBlockByNumber_${number}_tracer_calltracer`],
  };
  test.each(
    Object.keys(SOURCES).flatMap((source) => ["create", "error", "subtraces", "suicide"].map((kind) => [source, kind])),
  )("traces from %s with %s are ethereum-etl's", (source, kind) => {
    const [job, nameOf] = SOURCES[source];
    const theirs = expectedRows(`${job}/block_with_${kind}/expected_traces.csv`);
    const number = `0x${Number(theirs[0].block_number).toString(16)}`;
    const { result } = JSON.parse(expected(`${job}/block_with_${kind}/web3_response.${nameOf(number)}.json`));
    // The corpus has these blocks' traces, but not the blocks.
    const transactions = [];
    for (const { transaction_index: at, transaction_hash } of theirs)
      if (at) transactions[at] = { transaction_index: Number(at), transaction_hash };
    const rows = traceRows({ [source]: result }, { header: { block_hash: result[0].blockHash }, transactions }, {});
    const ours = rows.map((row) => ({
      ...row,
      from_address: row.from_addr,
      to_address: row.to_addr,
      trace_address: row.trace_address.slice(1, -1),
    }));
    // It leaves the status of the call tracer's frames empty.
    const columns = Object.keys(theirs[0]).filter(
      (name) => !["block_number", "trace_id"].includes(name) && (name !== "status" || theirs[0].status),
    );
    const cellsOf = (row) => Object.fromEntries(columns.map((name) => [name, String(row[name] ?? "")]));
    expect(ours.map(cellsOf)).toEqual(theirs.map(cellsOf));
  });
});
