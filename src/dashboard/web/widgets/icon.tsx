import type { ReactNode } from "react";

const RING = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0z";

/** Strokes on a grid of 16. Each state has an outline of its own, so that none depends on its colour. */
const PATHS = {
  check: `${RING}M5.4 8.2l1.8 1.8 3.4-3.8`,
  tick: "M3.5 8.5l3 3 6-7",
  alert: "M8 1.9l6.6 11.7H1.4zM8 6.3v3.2M8 11.5v.1",
  pause: "M4 3h2.5v10H4zM9.5 3H12v10H9.5z",
  question: `${RING}M6.2 6.4A1.8 1.8 0 1 1 8 8.3V9M8 11.2v.1`,
  rolling: "M2.5 8a5.5 5.5 0 0 1 9.9-3.3M13 2v3h-3M13.5 8a5.5 5.5 0 0 1-9.9 3.3M3 14v-3h3",
  clock: `${RING}M8 4.7V8l2.2 1.4`,
  dash: `${RING}M5.5 8h5`,
  info: `${RING}M8 7.5v3.5M8 5.1v.1`,
  spinner: "M14.25 8A6.25 6.25 0 1 1 8 1.75",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  offline:
    "M2 2l12 12M1.5 6.3a9.5 9.5 0 0 1 2.3-1.6M7 3.7a9.5 9.5 0 0 1 7.5 2.6M4 9a6 6 0 0 1 2.7-1.5M10.8 8.1L12 9M8 12.3v.1",
  trash: "M2.5 4h11M6 4V2.3h4V4M4 4l.6 9.7h6.8L12 4M6.7 6.8v4M9.3 6.8v4",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0zM10.4 10.4L14 14",
  box: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 7.8l5.5-3M8 7.8v6.4",
  copy: "M5.5 5.5h8v8h-8zM3 10.5h-.5v-8h8V3",
  close: "M4 4l8 8M12 4l-8 8",
  moon: "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1z",
  sun: "M10.7 8a2.7 2.7 0 1 1-5.4 0 2.7 2.7 0 0 1 5.4 0zM8 1.3v1.3M8 13.4v1.3M1.3 8h1.3M13.4 8h1.3M3.3 3.3l.9.9M11.8 11.8l.9.9M3.3 12.7l.9-.9M11.8 4.2l.9-.9",
};

export type IconName = keyof typeof PATHS;

/** Always beside a word, so a screen reader skips it. */
export function Icon({ name }: { readonly name: IconName }): ReactNode {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
