const UNITS: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Milliseconds of a duration in Go's notation, such as `1h30m`, or undefined. */
export function parseDuration(text: string): number | undefined {
  if (!/^(0|(\d{1,12}(\.\d{1,9})?(ns|us|ms|s|m|h)){1,6})$/.test(text)) return undefined;
  return [...text.matchAll(/([\d.]+)([a-z]+)/g)].reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] ?? 0),
    0,
  );
}
