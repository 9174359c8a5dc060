import { byId, html, load, note, show } from "./dom.js";
import { count, monthName } from "./format.js";
import { partitionView } from "./partition.js";

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

let chain;
let calendar;
/** Once one has been chosen; until then the latest is shown. */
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

export function loadCalendar(chainId) {
  if (chainId !== chain) [chain, month, chosen, calendar] = [chainId];
  return load("calendar", { chain, month: month ?? "" });
}

/** An answer for a month that has since been left is dropped. */
function take(loaded) {
  const isOther = loaded.months.some((each) => each.month === month) && !loaded.dates[0].startsWith(month);
  if (isOther || JSON.stringify(loaded) === JSON.stringify(calendar)) return;
  calendar = loaded;
  draw();
}

async function turnTo(wanted) {
  month = wanted;
  if (!calendar.dates[0].startsWith(month)) take(await loadCalendar(chain));
}

async function choose(dataset, dt) {
  chosen = { dataset, dt };
  await turnTo(dt.slice(0, 7));
  draw();
  byId("calendar").querySelector('[aria-pressed="true"]')?.focus();
  showPartition();
}

/** The arrows run on into the next month, so the whole grid is one stop for Tab. */
function move(event, row, column) {
  if (!MOVES[event.key]) return;
  event.preventDefault();
  const [down, right] = MOVES[event.key];
  const dataset = calendar.datasets[row + down];
  const dt = new Date(Date.parse(calendar.dates[column]) + right * 86_400_000).toISOString().slice(0, 10);
  if (dataset && dt >= calendar.first_date && dt <= calendar.last_date) choose(dataset.name, dt);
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

function monthButton({ month: each, status }, shown) {
  const onclick = async () => {
    await turnTo(each);
    byId("months").querySelector('[aria-pressed="true"]').focus();
  };
  return html(
    "button",
    { class: `dot ${status}`, title: status, "aria-pressed": each === shown, onclick },
    monthName(each),
  );
}

function draw() {
  const { months, dates, datasets, hidden_datasets } = calendar;
  const shown = dates[0]?.slice(0, 7);
  byId("months").replaceChildren(...months.map((each) => monthButton(each, shown)));
  if (!shown) return show("calendar", note("No dates yet. Fill the lake with varve backfill or varve run."));

  const days = Array.from({ length: 31 }, (_, at) => String(at + 1).padStart(2, "0"));
  const heads = days.map((day) => html("th", { scope: "col" }, Number(day)));
  const rows = datasets.map(({ name }, row) => {
    const cells = days.map((day) => cell(row, `${shown}-${day}`));
    return html("tr", {}, html("th", { scope: "row", title: name }, name), cells);
  });
  const table = html("table", {}, html("tr", {}, html("th", { scope: "row" }, monthName(shown)), heads), rows);
  const stop = table.querySelector('[aria-pressed="true"]') ?? table.querySelector("button");
  stop.tabIndex = 0;
  const focused = byId("calendar").contains(document.activeElement);
  const rest = `${count(hidden_datasets, "more table")} of contracts' events can be found in warehouse_manifest.`;
  byId("calendar").replaceChildren(table, ...(hidden_datasets > 0 ? [note(rest, "hint")] : []));
  if (focused) stop.focus({ preventScroll: true });
}

export function showCalendar(loaded) {
  take(loaded);
  return showPartition();
}
