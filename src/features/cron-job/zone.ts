/** Time zones, from the database that comes with Node.js. */

/** How many milliseconds the zone's clocks are ahead of UTC at an instant. */
export type Zone = (instant: number) => number;

/** Formats are slow to make. Only names that exist are kept, so this stays small. */
const known = new Map<string | undefined, Zone>();

/** Node.js also takes offsets, and abbreviations that IANA does not have: it would read CST as Chicago, never as China. */
function mayBeIana(name: string): boolean {
  return name.length === 3
    ? /^(CET|EET|EST|GMT|HST|MET|MST|PRC|ROC|ROK|UCT|UTC|WET)$/i.test(name)
    : /^[a-z]/i.test(name);
}

function formatFor(timeZone: string | undefined): Intl.DateTimeFormat | undefined {
  if (timeZone !== undefined && !mayBeIana(timeZone)) return undefined;
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return undefined;
  }
}

/** Undefined for a name that is not known. With no name, the zone of this process. */
export function zoneNamed(name: string | undefined): Zone | undefined {
  const key = name?.toLowerCase();
  const format = known.has(key) ? undefined : formatFor(name);
  if (format) {
    known.set(key, (instant) => {
      const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(instant)) ?? [];
      return (sign === "-" ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
    });
  }
  return known.get(key);
}
