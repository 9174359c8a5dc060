import { barChart } from "./bars.js";
import { byId, html, load, note, show } from "./dom.js";
import { coins, count, monthName, number } from "./format.js";

const form = byId("question");
let lake;
/** The question whose answer is shown or awaited. */
let asked;

/** Every period from the first row to the last, so that a hole in the lake is a hole in the chart. */
function slotsOf(rows, period) {
  const byStart = new Map(rows.map((row) => [row.start, row]));
  const slots = [];
  for (const date = new Date(rows[0].start); date <= new Date(rows.at(-1).start); ) {
    const start = date.toISOString().slice(0, 10);
    slots.push({ label: period === "day" ? start : monthName(start), row: byStart.get(start) });
    if (period === "day") date.setUTCDate(date.getUTCDate() + 1);
    else date.setUTCMonth(date.getUTCMonth() + 1);
  }
  return slots;
}

function chartsOf(period, contract) {
  const pale = period === "month" ? " A pale month lacks some of its days, or follows a gap." : "";
  const whole = lake.scope === "all" ? "whole chain" : "this lake's contracts";
  const addresses = {
    title: contract ? "Active addresses" : `Active addresses, ${whole}`,
    definition:
      `Both sides of ${contract ? "its" : "all stored"} transfers in successful transactions, each once a ${period}, ` +
      `without the zero address. An address is new on its first ${period} in this lake, and returning after that.${pale}`,
    legend: ["new", "returning"],
    parts: (row) => (row.new === null ? { amount: row.active } : { returning: row.returning, new: row.new }),
    describe: (row) =>
      `${number(row.active)} active: ${row.new === null ? "after a gap, nobody can say who is new" : `${number(row.new)} new, ${number(row.returning)} returning`}`,
  };
  const paid = contract ? "the transactions in which it logged cost, each once" : "all stored transactions cost";
  const fees = {
    title: contract ? "Fees" : `Fees, ${whole}`,
    definition: `What ${paid}: execution, blob, L1 and operator fees, in the chain's own coin (10¹⁸ wei).${pale}`,
    parts: (row) => ({ amount: Number(row.fees) / 1e18 }),
    describe: (row) => coins(row.fees),
  };
  const senders = {
    title: "Senders",
    definition: `Addresses that sent a transaction in which it logged: the measure for a contract that is no token.${pale}`,
    parts: (row) => ({ amount: row.senders }),
    describe: (row) => count(row.senders, "sender"),
  };
  return contract ? [addresses, senders, fees] : [addresses, fees];
}

function viewOf(rows, { period, contract }) {
  // Ethereum's genesis is dated 1970, and would stretch the axis over decades.
  const dated = rows.filter(({ start }) => start > "1970-01-01");
  if (dated.length === 0) return [note("Charts appear once a whole date is stored and built.")];
  if (contract && dated.every(({ active, senders }) => active + senders === 0))
    return [note("This contract has not logged on any whole date of the lake.")];
  const slots = slotsOf(dated, period);
  return chartsOf(period, contract).map((chart) => barChart(chart, slots));
}

let contract = "";

async function draw() {
  const question = { chain: lake.chain, period: form.elements.period.value, contract };
  const key = JSON.stringify([question, lake.version]);
  if (key === asked) return;
  asked = key;
  const charts = byId("charts");
  charts.ariaBusy = "true";
  const view = await load("activity", question).then(
    (rows) => viewOf(rows, question),
    (error) => error,
  );
  if (key !== asked) return;
  charts.ariaBusy = "false";
  if (Array.isArray(view)) return charts.replaceChildren(...view);
  show("charts", note(view.message, "error"));
  // The next refresh tries again.
  asked = undefined;
}

for (const type of ["change", "submit"]) {
  form.addEventListener(type, (event) => {
    event.preventDefault();
    contract = form.elements.contract.value.trim();
    draw();
  });
}

export function showActivity(chain, { names, scope, charts_version }) {
  if (chain !== lake?.chain) {
    contract = form.elements.contract.value = "";
    show("charts", note("Counting…"));
  }
  lake = { chain, scope, version: charts_version };
  show(
    "names",
    names.map((value) => html("option", { value })),
  );
  draw();
}
