import { duration } from "./format.ts";
import { showProgress } from "./log.ts";

const WIDTH = 20;

/** Gives the function to call with each amount that is done. */
export function progressBar(label: string, total: number, unit: string): (amount: number) => void {
  const started = performance.now();
  let [done, shownAt] = [0, 0];
  return (amount) => {
    done = Math.min(total, done + amount);
    const elapsed = performance.now() - started;
    if (elapsed - shownAt < 100) return;
    shownAt = elapsed;
    const rate = (1000 * done) / elapsed;
    const bar = process.stderr.isTTY ? `${"█".repeat(Math.round((WIDTH * done) / total)).padEnd(WIDTH, "░")} ` : "";
    showProgress(
      label,
      `${bar}${Math.floor((100 * done) / total)}%  ${done}/${total} ${unit}  ${Math.round(rate)}/s  ${duration((total - done) / rate)} left`,
    );
  };
}
