import { html } from "./dom.js";
import { count, number, time } from "./format.js";

const code = (text) => text && html("code", {}, text);
const spanText = ({ from, to }) => (to < from ? "no blocks" : `blocks ${number(from)} to ${number(to)}`);

const facts = (entries) =>
  html(
    "dl",
    {},
    Object.entries(entries)
      .filter(([, value]) => value)
      .map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );

function unpublished({ status, held }) {
  return facts({
    Holds: held.map(spanText).join(", ") || "no blocks",
    Why:
      status === "open"
        ? "A date is published once all its blocks are stored and both its ends are known."
        : "Nothing is stored for this date. The pipeline above names the backfill.",
  });
}

function published(partition, choose) {
  const relative = ({ dataset, status, checksum }) =>
    html(
      "div",
      {},
      status ? html("button", { class: `dot link ${status}`, onclick: () => choose(dataset) }, dataset) : dataset,
      " ",
      checksum && html("code", { title: checksum }, checksum.slice(0, 16)),
    );
  const file = ({ key, rows, bytes, sha256 }) =>
    html(
      "div",
      { title: `SHA-256 ${sha256}` },
      code(key),
      html("small", {}, `${count(rows, "row")}, ${count(bytes, "byte")}`),
    );
  const { built_at, files, inputs, dependants } = partition;
  return [
    facts({
      Error: partition.error,
      Span: spanText({ from: partition.from_block, to: partition.to_block }),
      Rows: partition.row_count !== null && number(partition.row_count),
      Checksum: code(partition.checksum),
      Previous: code(partition.previous_checksum),
      Checks: partition.checks.replaceAll(",", ", "),
      Built: built_at && `${time(built_at)}, version ${partition.decoder_version}, attempt ${partition.attempts}`,
      Files: files.length > 0 && files.map(file),
    }),
    facts({
      Inputs: inputs.length > 0 ? inputs.map(relative) : "the node's blocks",
      Dependants: dependants.length > 0 ? dependants.map(relative) : "none",
      Definition: partition.definition,
    }),
  ];
}

/** `choose` goes to another dataset on the same date. */
export function partitionView(partition, choose) {
  const { dataset, dt, status, held } = partition;
  return html(
    "article",
    {},
    html("h3", {}, `${dataset} · ${dt} `, html("span", { class: `dot ${status}` }, status)),
    held ? unpublished(partition) : published(partition, choose),
  );
}
