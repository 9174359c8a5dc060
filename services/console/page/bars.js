import { html, svg } from "./dom.js";

const HEIGHT = 100;
const FEWEST_SLOTS = 8;
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** The least of 1, 2, 4, 6, 8 and 10 times a power of ten that is not below `most`. */
function ceilingOf(most) {
  const unit = 10 ** Math.floor(Math.log10(most || 1));
  return unit * [1, 2, 4, 6, 8, 10].find((times) => times * unit >= most);
}

/**
 * Stacked bars over `slots`, each `{ label, row }`, where a period with no row is a gap. `parts` gives a row's heights
 * by class, and `describe` its exact values, which are shown for the bar under the pointer or the arrow keys.
 */
export function barChart({ title, definition, parts, describe, legend = [] }, slots) {
  const totalOf = (row) => Object.values(parts(row)).reduce((sum, value) => sum + value);
  const top = ceilingOf(Math.max(...slots.map(({ row }) => (row ? totalOf(row) : 0))));
  const readout = html("output", {});
  let current;
  function point(at) {
    if (!slots[at]) return;
    bars[current]?.classList.remove("current");
    bars[at].classList.add("current");
    current = at;
    const { label, row } = slots[at];
    const suffix = row?.is_complete === false ? " (part)" : "";
    readout.replaceChildren(html("span", { class: "muted" }, `${label}${suffix} `), row ? describe(row) : "not built");
  }
  const bars = slots.map(({ row }, at) => {
    let y = HEIGHT;
    const stack = Object.entries(row ? parts(row) : {}).map(([name, value]) => {
      const height = (value / top) * HEIGHT;
      y -= height;
      return svg("rect", { class: name, x: at + 0.12, width: 0.76, y, height });
    });
    const target = svg("rect", { class: "target", x: at, width: 1, y: 0, height: HEIGHT });
    return svg("g", { class: row?.is_complete ? "" : "partial", onpointerenter: () => point(at) }, target, stack);
  });
  point(slots.length - 1);

  const margin = Math.max(0, FEWEST_SLOTS - slots.length) / 2;
  const plot = svg(
    "svg",
    {
      viewBox: `${-margin} 0 ${slots.length + 2 * margin} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}. The arrow keys read each value.`,
      tabindex: 0,
      onkeydown: ({ key }) => point(current + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)),
    },
    bars,
  );
  const labels = (kind, texts) =>
    html(
      "div",
      { class: kind },
      texts.map((text) => html("small", {}, text)),
    );
  const keys = legend.map((name) => html("span", { class: `dot ${name}` }, name));
  const ends = [...new Set([slots[0].label, slots.at(-1).label])];
  return html(
    "figure",
    {},
    html("div", { class: "bar" }, html("h3", {}, title), html("span", { class: "legend" }, keys)),
    readout,
    html(
      "div",
      { class: "plot" },
      labels("y", [top, top / 2, 0].map(short.format)),
      plot,
      margin > 0 ? labels("x centred", [ends.join(" to ")]) : labels("x", ends),
    ),
    html("figcaption", {}, definition),
  );
}
