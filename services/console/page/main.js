import { showActivity } from "./activity.js";
import { loadCalendar, showCalendar } from "./calendar.js";
import { byId, html, load, show } from "./dom.js";
import { count } from "./format.js";
import { showPipeline, showReorgs } from "./pipeline.js";

const REFRESH_MS = 3000;
let timer;
let turn = 0;

function verdictOf({ report, error, stages }) {
  if (error) return ["failed", "No report"];
  if (!report) return ["open", "Connecting"];
  const failed = Object.keys(stages).find((stage) => stages[stage] === "failed");
  if (failed) return ["failed", `The ${failed} has failed`];
  const problems = report.findings.filter(({ level }) => level === "problem").length;
  if (problems > 0) return ["failed", `${count(problems, "problem")} to mend`];
  if (Object.values(stages).includes("waiting")) return ["pending", "Waiting out an outage"];
  return report.lake_height === null ? ["open", "The lake is empty"] : ["done", "Nothing to mend"];
}

const showVerdict = (tone, text) => show("verdict", html("span", { class: `dot ${tone}` }, text));

function showNotice(text) {
  show("notice", text);
  byId("notice").hidden = !text;
}

function chainLink(view, at, isCurrent) {
  const name = view.report?.name ?? (view.chain_id === null ? `entry ${at + 1}` : `chain ${view.chain_id}`);
  const href = `#${view.chain_id ?? `entry-${at + 1}`}`;
  return html("a", { href, class: `dot ${verdictOf(view)[0]}`, "aria-current": isCurrent }, name);
}

async function draw(isCurrent) {
  const { chains } = await load("status");
  if (!isCurrent()) return;
  const wanted = location.hash.slice(1);
  const view = chains.find(({ chain_id }, at) => [`${chain_id}`, `entry-${at + 1}`].includes(wanted)) ?? chains[0];
  show(
    "chains",
    chains.map((each, at) => chainLink(each, at, each === view)),
  );
  document.querySelector("main").hidden = !view?.report;
  showVerdict(...(view ? verdictOf(view) : ["open", "The lake is empty"]));
  if (!view)
    return showNotice("This lake holds no data yet. Check --lake, or fill it with varve backfill or varve run.");
  if (!view.report) return showNotice(view.error ?? "Waiting for this chain's node, topics and lake to answer…");
  showNotice("");
  showPipeline(view, chains.length > 1);
  showReorgs(view.reorgs);
  const calendar = await loadCalendar(view.chain_id);
  if (!isCurrent()) return;
  showActivity(view.chain_id, calendar);
  await showCalendar(calendar);
}

async function refresh() {
  clearTimeout(timer);
  const own = ++turn;
  const isCurrent = () => own === turn;
  await draw(isCurrent).catch((error) => {
    showVerdict("failed", "Not up to date");
    // This is how fetch reports that nothing answered.
    showNotice(error instanceof TypeError ? "varve does not answer. This page will keep trying." : error.message);
  });
  if (isCurrent() && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
}

window.addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
