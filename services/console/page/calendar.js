import { byId, html, load, note, show } from "./dom.js";
import { monthName } from "./format.js";
import { partitionView } from "./partition.js";

const WORST_FIRST = ["failed", "missing", "pending", "running", "open", "done"];
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

let chain;
let calendar;
let month;
/** `{ dataset, dt }`, once a partition has been chosen. */
let chosen;

async function showPartition() {
  const asked = chosen;
  if (!asked)
    return show("partition", calendar.dates.length > 0 && note("Choose a partition for its details.", "hint"));
  const view = await load("partition", { chain, ...asked }).then(
    (partition) => partitionView(partition, (dataset) => choose(dataset, chosen.dt)),
    (error) => note(error.message, "error"),
  );
  if (asked === chosen) show("partition", view);
}

function choose(dataset, dt) {
  chosen = { dataset, dt };
  month = dt.slice(0, 7);
  draw();
  byId("calendar").querySelector('[aria-pressed="true"]').focus();
  showPartition();
}

/** The arrows run on into the next month, so the whole grid is one stop for Tab. */
function move(event, row, column) {
  if (!MOVES[event.key]) return;
  event.preventDefault();
  const [down, right] = MOVES[event.key];
  const [dataset, dt] = [calendar.datasets[row + down], calendar.dates[column + right]];
  if (dataset && dt) choose(dataset.name, dt);
}

function cell(row, dt) {
  const column = calendar.dates.indexOf(dt);
  if (column < 0) return html("td", {});
  const { name, statuses } = calendar.datasets[row];
  const label = `${name} ${dt}: ${statuses[column]}`;
  const button = html("button", {
    class: `cell ${statuses[column]}`,
    title: label,
    "aria-label": label,
    "aria-pressed": chosen?.dataset === name && chosen.dt === dt,
    tabindex: -1,
    onclick: () => choose(name, dt),
    onkeydown: (event) => move(event, row, column),
  });
  return html("td", {}, button);
}

function monthButton(each, statuses) {
  const worst = WORST_FIRST.find((status) => statuses.has(status));
  const onclick = () => {
    month = each;
    draw();
    byId("months").querySelector('[aria-pressed="true"]').focus();
  };
  return html(
    "button",
    { class: `dot ${worst}`, title: worst, "aria-pressed": each === month, onclick },
    monthName(each),
  );
}

function draw() {
  const { dates, datasets } = calendar;
  const months = new Map();
  for (const [column, dt] of dates.entries()) {
    const seen = months.get(dt.slice(0, 7)) ?? new Set();
    for (const { statuses } of datasets) seen.add(statuses[column]);
    months.set(dt.slice(0, 7), seen);
  }
  if (!months.has(month)) month = [...months.keys()].at(-1);
  byId("months").replaceChildren(...[...months].map(([each, statuses]) => monthButton(each, statuses)));
  if (!month) return show("calendar", note("No dates yet. Fill the lake with varve backfill or varve run."));

  const days = Array.from({ length: 31 }, (_, at) => String(at + 1).padStart(2, "0"));
  const heads = days.map((day) => html("th", { scope: "col" }, Number(day)));
  const rows = datasets.map(({ name }, row) => {
    const cells = days.map((day) => cell(row, `${month}-${day}`));
    return html("tr", {}, html("th", { scope: "row", title: name }, name), cells);
  });
  const table = html("table", {}, html("tr", {}, html("th", { scope: "row" }, monthName(month)), heads), rows);
  const stop = table.querySelector('[aria-pressed="true"]') ?? table.querySelector("button");
  stop.tabIndex = 0;
  const focused = byId("calendar").contains(document.activeElement);
  byId("calendar").replaceChildren(table);
  if (focused) stop.focus({ preventScroll: true });
}

export function showCalendar(chainId, loaded) {
  if (chainId !== chain) [month, chosen, calendar] = [];
  const hasChanged = JSON.stringify(loaded) !== JSON.stringify(calendar);
  [chain, calendar] = [chainId, loaded];
  if (hasChanged) draw();
  return showPartition();
}
