import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Catalog } from "../lib/catalog/catalog.ts";
import { addDays } from "../lib/dates.ts";
import { plan } from "../lib/lake/plan.ts";
import { emptyDay } from "../lib/lake/records.ts";
import { replan } from "../lib/lake/replan.ts";
import { defaultSettings } from "../lib/lake/settings.ts";

const DATES = 40;
const catalog = new Catalog(1, defaultSettings(1));
/** Ten blocks a date, and every fifth date has none. */
const dateAt = (at: number) => addDays("2024-01-01", at + Math.floor(at / 4));
const dateOfBlock = (number: number) => dateAt(Math.floor(number / 10));

const pieceOf = (from: number, to: number, knowsNeighbours: boolean, isStale: boolean) => ({
  ...{ id: `${from}`, from, to, parentHash: `${from - 1}`, hash: `${to}`, checks: [], files: {} },
  ...(knowsNeighbours && { dateBefore: dateOfBlock(Math.max(0, from - 1)), dateAfter: dateOfBlock(to + 1) }),
  ...(isStale && { holds: [] }),
});

function dayOf({ at, kind, knowsNeighbours = true, isStale = false }) {
  const [day, first] = [emptyDay(dateAt(at)), 10 * at];
  // A writer that starts where time has stepped back files blocks under too early a date.
  const [from, to] = { whole: [0, 9], morning: [0, 4], evening: [5, 9], misdated: [32, 34] }[kind] ?? [];
  if (kind === "rewound") return { ...day, placing: isStale ? ["raw_logs"] : [] };
  return { ...day, slices: [pieceOf(first + from, first + to, knowsNeighbours && kind !== "misdated", isStale)] };
}

const change = fc.record({
  at: fc.nat(DATES - 1),
  kind: fc.constantFrom("whole", "whole", "whole", "morning", "evening", "rewound", "misdated"),
  knowsNeighbours: fc.boolean(),
  isStale: fc.constantFrom(false, false, true),
});
const factsOf = ({ dates, filled, held, current }) => ({
  dates: dates.map(({ statuses, ...date }) => date),
  filled: filled.map(({ dt }) => dt),
  held,
  current,
});

test("planning only around what changed gives the whole plan", () => {
  const check = (start, rounds) => {
    const byDate = new Map(start.map(dayOf).map((day) => [day.dt, day]));
    const days = () => [...byDate.values()].sort((a, b) => a.dt.localeCompare(b.dt));
    let latest = plan(days(), catalog);
    for (const changed of rounds.map((round) => round.map(dayOf))) {
      for (const day of changed) byDate.set(day.dt, day);
      latest = replan(latest, days(), catalog, new Set(changed.map(({ dt }) => dt)));
      expect(factsOf(latest)).toEqual(factsOf(plan(structuredClone(days()), catalog)));
    }
  };
  const rounds = fc.array(fc.array(change, { minLength: 1, maxLength: 3 }), { minLength: 5, maxLength: 15 });
  fc.assert(fc.property(fc.array(change, { minLength: 25, maxLength: 60 }), rounds, check), { seed: 13, numRuns: 150 });
});

test("and looks at a few dates, however many there are", () => {
  const days = Array.from({ length: 3000 }, (_, at) => dayOf({ at, kind: "whole" }));
  const before = plan(days, catalog);
  const looks = vi.spyOn(catalog.coverage, "childState");
  const changed = [dayOf({ at: 7, kind: "morning" }), dayOf({ at: 2000, kind: "rewound" })];
  const after = replan(
    before,
    days.with(7, changed[0]).with(2000, changed[1]),
    catalog,
    new Set(changed.map(({ dt }) => dt)),
  );
  expect(after.held).toEqual([
    { from: 0, to: 74 },
    { from: 80, to: 19_999 },
    { from: 20_010, to: 29_999 },
  ]);
  expect(looks.mock.calls.length).toBeLessThan(30);
});
