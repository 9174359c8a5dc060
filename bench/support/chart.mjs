// A bar chart as SVG, with no background. Its colours are mid-tones, which read on a light page and on a dark one.
import { figure } from "./table.mjs";

const [INK, OURS, THEIRS] = ["#767d87", "#2f81f7", "#9aa1ab"];
const [WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [680, 290, 330, 20];

const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const text = (x, y, content, attributes = "") => `<text x="${x}" y="${y}"${attributes}>${escaped(content)}</text>`;

/** Draws `groups` of `{ title, bars: [{ label, value, ours }] }`, each on its own scale. */
export function barChart(heading, groups) {
  let y = 16;
  const parts = [`<title>${escaped(heading)}</title>`, text(0, y, heading)];
  for (const { title, bars } of groups) {
    y += ROW_HEIGHT + 12;
    parts.push(text(0, y, title, ' font-weight="600"'));
    const longest = Math.max(...bars.map(({ value }) => value));
    for (const { label, value, ours } of bars) {
      y += ROW_HEIGHT;
      const width = Math.max(1, Math.round((value / longest) * BAR_WIDTH));
      parts.push(
        text(LABEL_WIDTH - 8, y, label, ' text-anchor="end"'),
        `<rect x="${LABEL_WIDTH}" y="${y - 11}" width="${width}" height="14" rx="2" fill="${ours ? OURS : THEIRS}"/>`,
        text(LABEL_WIDTH + width + 6, y, figure(value)),
      );
    }
  }
  const size = `width="${WIDTH}" height="${y + 10}" viewBox="0 0 ${WIDTH} ${y + 10}"`;
  const style = `font-family="system-ui, sans-serif" font-size="12" fill="${INK}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size} ${style}>\n${parts.join("\n")}\n</svg>\n`;
}
