/** The five fields of a cron line, as Kubernetes reads them. Times here are wall-clock times, written as if in UTC. */
const MINUTE = 60_000;
export const DAY = 24 * 60 * MINUTE;
/** How far ahead to search. The rarest date that exists is 29 February across a century, eight years apart. */
const HORIZON = 9 * 366 * DAY;

interface FieldBounds {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  readonly words?: readonly string[];
}

const BOUNDS: readonly FieldBounds[] = [
  { name: "minute", min: 0, max: 59 },
  { name: "hour", min: 0, max: 23 },
  { name: "day of month", min: 1, max: 31 },
  { name: "month", min: 1, max: 12, words: "jan feb mar apr may jun jul aug sep oct nov dec".split(" ") },
  { name: "day of week", min: 0, max: 6, words: "sun mon tue wed thu fri sat".split(" ") },
];

interface CronField {
  /** Ascending. */
  readonly values: readonly number[];
  /** It has a `*` or `?` that skips nothing. */
  readonly wild: boolean;
}

export type Fields = readonly [
  minute: CronField,
  hour: CronField,
  date: CronField,
  month: CronField,
  weekday: CronField,
];

function valueOf(text: string, { min, max, words }: FieldBounds): number | undefined {
  const named = words?.indexOf(text.toLowerCase()) ?? -1;
  const value = named >= 0 ? min + named : /^\d+$/.test(text) ? Number(text) : Number.NaN;
  return value >= min && value <= max ? value : undefined;
}

/** Returns a string, the reason, if the item cannot be read. */
function parseItem(item: string, bounds: FieldBounds): CronField | string {
  const { name, min, max, words } = bounds;
  const [whole, star, from = "", to, every] = /^(?:([*?])|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(item) ?? [];
  if (!whole) return `${name} ${JSON.stringify(item)} is not *, a value or a range, with an optional /step`;
  const first = star ? min : valueOf(from, bounds);
  const last = to ? valueOf(to, bounds) : star || every ? max : first;
  const step = Number(every ?? 1);
  if (first === undefined || last === undefined)
    return `${name} "${item}" must be from ${min} to ${max}${words ? `, or ${words[0]} to ${words.at(-1)}` : ""}`;
  if (first > last) return `${name} "${item}" is a descending range`;
  if (step === 0) return `${name} "${item}" has a step of 0`;
  const values: number[] = [];
  for (let value = first; value <= last; value += step) values.push(value);
  return { values, wild: star !== undefined && step === 1 };
}

function parseField(text: string, bounds: FieldBounds): CronField | string {
  const items = text
    .split(",")
    .filter((item, i) => item !== "" || i === 0)
    .map((item) => parseItem(item, bounds));
  const read = items.filter((item) => typeof item !== "string");
  const values = [...new Set(read.flatMap((item) => item.values))].sort((a, b) => a - b);
  return items.find((item) => typeof item === "string") ?? { values, wild: read.some(({ wild }) => wild) };
}

export function parseFields(line: string): Fields | string {
  const texts = line.match(/\S+/g) ?? [];
  if (texts.length !== BOUNDS.length)
    return `it needs 5 fields (${BOUNDS.map(({ name }) => name).join(", ")}), not ${texts.length}`;
  const fields = BOUNDS.map((bounds, i) => parseField(texts[i] ?? "", bounds));
  return fields.find((field) => typeof field === "string") ?? (fields as unknown as Fields);
}

function runsOn([, , date, month, weekday]: Fields, day: Date): boolean {
  const [byDate, byWeekday] = [date.values.includes(day.getUTCDate()), weekday.values.includes(day.getUTCDay())];
  return (
    month.values.includes(day.getUTCMonth() + 1) &&
    (date.wild || weekday.wild ? byDate && byWeekday : byDate || byWeekday)
  );
}

/** The matching times after one, ascending. */
export function* wallTimes(fields: Fields, after: number): Generator<number> {
  const [minutes, hours] = fields;
  for (let day = Math.floor(after / DAY) * DAY; day < after + HORIZON; day += DAY) {
    if (!runsOn(fields, new Date(day))) continue;
    for (const hour of hours.values) {
      yield* minutes.values.map((minute) => day + (hour * 60 + minute) * MINUTE).filter((time) => time > after);
    }
  }
}
