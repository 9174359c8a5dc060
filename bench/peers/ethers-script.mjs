// An export as a newcomer would write it from the two libraries' READMEs: one block at a time, with no tuning.
// Usage: node ethers-script.mjs URL FROM TO
import { JsonRpcProvider } from "ethers";
import parquet from "parquetjs-lite";

const [url, from, to] = process.argv.slice(2);
const provider = new JsonRpcProvider(url);

function open(name, integers, texts) {
  const schema = new parquet.ParquetSchema({
    ...Object.fromEntries(integers.map((column) => [column, { type: "INT64" }])),
    ...Object.fromEntries(texts.map((column) => [column, { type: "UTF8", optional: true }])),
  });
  return parquet.ParquetWriter.openFile(schema, `${name}.parquet`);
}

const blocks = await open("blocks", ["number", "timestamp", "gas_used"], ["hash", "parent_hash", "miner", "base_fee"]);
const transactions = await open(
  "transactions",
  ["block_number", "index", "nonce", "gas_used"],
  ["hash", "from", "to", "value", "gas_price", "input", "status"],
);
const logs = await open("logs", ["block_number", "index"], ["transaction_hash", "address", "topics", "data"]);

for (let number = Number(from); number < Number(to); number++) {
  const block = await provider.getBlock(number, true);
  await blocks.appendRow({
    number,
    timestamp: block.timestamp,
    gas_used: Number(block.gasUsed),
    hash: block.hash,
    parent_hash: block.parentHash,
    miner: block.miner,
    base_fee: block.baseFeePerGas?.toString(),
  });
  const receipts = await Promise.all(block.transactions.map((hash) => provider.getTransactionReceipt(hash)));
  for (const [index, transaction] of block.prefetchedTransactions.entries()) {
    const receipt = receipts[index];
    await transactions.appendRow({
      block_number: number,
      index,
      nonce: transaction.nonce,
      gas_used: Number(receipt.gasUsed),
      hash: transaction.hash,
      from: transaction.from,
      to: transaction.to,
      value: transaction.value.toString(),
      gas_price: receipt.gasPrice.toString(),
      input: transaction.data,
      status: receipt.status?.toString(),
    });
    for (const log of receipt.logs) {
      await logs.appendRow({
        block_number: number,
        index: log.index,
        transaction_hash: log.transactionHash,
        address: log.address,
        topics: log.topics.join(),
        data: log.data,
      });
    }
  }
}
await Promise.all([blocks.close(), transactions.close(), logs.close()]);
provider.destroy();
