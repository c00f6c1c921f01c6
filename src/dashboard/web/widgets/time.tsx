import { type ReactNode, useSyncExternalStore } from "react";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

/** Such as `90s` or `3h`. As in kubectl, a unit is used from two of it on. */
function ageOf(time: string): string {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000));
  if (Number.isNaN(seconds)) return "?";
  const [unit, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

function everySecond(listener: () => void): () => void {
  const timer = window.setInterval(listener, 1000);
  return () => window.clearInterval(timer);
}

/** In the user's time zone, and with the date unless it is today. */
export function clockTime(time: string): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** Keeps itself current, without redrawing what is around it. */
export function Age({ time }: { readonly time: string }): ReactNode {
  const age = useSyncExternalStore(everySecond, () => ageOf(time));
  return (
    <time dateTime={time} title={time}>
      {age}
    </time>
  );
}
