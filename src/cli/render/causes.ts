/** Turns a chain of causes into text. */
import type { Cause } from "#inspect/why/cause";

const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "m"],
] as const;

export function age(since: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(since)) / 1000);
  const [size, unit] = UNITS.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export function causeLines({ object, message, since, unblock, because, others, alike }: Cause): string[] {
  const deeper = [
    ...because.flatMap(causeLines).map((line, i) => (i === 0 ? `└ ${line}` : `  ${line}`)),
    ...(unblock ? [`To unblock: ${unblock}`] : []),
  ];
  const notes = [since && `for ${age(since)}`, alike && `${alike} more like it`].filter(Boolean).join("; ");
  return [
    `${object}${others ? ` and ${others} more` : ""}: ${message}${notes && ` (${notes})`}`,
    ...deeper.map((line) => `  ${line}`),
  ];
}
