import { html, note, show } from "./dom.js";
import { count, duration, number, time } from "./format.js";

const STATE_TONES = { working: "done", done: "done", standby: "open", waiting: "pending", failed: "failed" };

const age = (timestamp) => timestamp !== null && `${duration(Date.now() / 1000 - timestamp)} old`;
const behind = (blocks, what) => (blocks > 0 ? `${count(blocks, "block")} behind ${what}` : `level with ${what}`);

function stepsOf({ report, stages }) {
  const { topics, served, reachable, head_height, safe_height, lake_height, lake_lag } = report;
  const lagOf = (name) => {
    const { lag, headroom_seconds } = topics?.groups.find(({ group }) => group === name) ?? {};
    if (lag === undefined) return [];
    return [
      `${count(lag, "record")} behind`,
      headroom_seconds !== null && `${duration(headroom_seconds)} of retention`,
    ];
  };
  const stage = (name, height, lines) => {
    const state = stages[name] ?? stages.stream;
    if (reachable.kafka === false) return { name, state, tone: "failed", lines: ["Kafka is unreachable"] };
    // Nothing here says whether a stage in another process is alive.
    if (topics) return { name, state, height, lines, tone: state ? undefined : "open" };
    if (state || report.is_streaming) return { name, state, height, lines: ["piped, no broker"] };
    return { name, lines: ["no stream"] };
  };
  const absent = (name, service, otherwise) =>
    reachable[service] === false ? { name, tone: "failed", lines: ["unreachable"] } : { name, lines: [otherwise] };
  const safe = safe_height !== null && `safe at ${number(safe_height)}`;
  const lakeLines = [lake_lag !== null && behind(lake_lag, "safe"), age(report.lake_timestamp)];
  return [
    head_height === null || reachable.node === false
      ? absent("node", "node", "not configured")
      : { name: "node", height: head_height, lines: [safe, age(report.head_timestamp)] },
    stage("follower", topics?.head_height, [topics?.head_height && behind(head_height - topics.head_height, "head")]),
    stage("gate", topics?.final_height, lagOf("gate")),
    stage("sink", topics && lake_height, lagOf("sink")),
    { name: "lake", height: lake_height, lines: lake_height === null ? ["empty"] : lakeLines },
    served
      ? { name: "served", state: stages.projector, height: served.height, lines: lagOf("projector") }
      : absent("served", "database", "not in use"),
  ];
}

function step({ name, height, state, tone, lines }) {
  const hasHeight = typeof height === "number";
  return html(
    "li",
    { "data-step": name },
    html("h3", { class: `dot ${tone ?? STATE_TONES[state] ?? (hasHeight ? "done" : "missing")}` }, name),
    html("strong", { class: hasHeight ? "" : "muted" }, hasHeight ? number(height) : (state ?? "–")),
    [hasHeight && state !== "working" && state, ...lines].filter(Boolean).map((line) => html("small", {}, line)),
  );
}

export function showPipeline(view, isOneOfSeveral) {
  const flag = isOneOfSeveral ? ` --chain ${view.chain_id}` : "";
  show("pipeline", stepsOf(view).map(step));
  show(
    "findings",
    view.report.findings.map(({ level, text, command }) =>
      html("li", { class: level }, html("span", {}, text), command && html("code", {}, command + flag)),
    ),
  );
}

export function showReorgs(reorgs) {
  if (reorgs.length === 0) return show("reorgs", note("No reorg has been seen lately."));
  const row = (tag, cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  const rows = reorgs.map((reorg) =>
    row("td", [time(reorg.at), count(reorg.depth, "block"), number(reorg.number), html("code", {}, reorg.hash)]),
  );
  show("reorgs", html("table", {}, row("th", ["Seen", "Depth", "From block", "First retracted hash"]), rows));
}
