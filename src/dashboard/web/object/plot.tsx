/** One check's looks over time, against its limit. Lines differ in their dashes as well as their colour. */
import { type ReactNode, useEffect, useEffectEvent, useRef } from "react";
import UPlot from "uplot";
import type { PlottedCheck } from "../../protocol.ts";
import { useTheme } from "../frame/theme.ts";

type Figures = NonNullable<PlottedCheck["plot"]>;

interface Line {
  readonly label: string;
  readonly role: keyof typeof DASHES;
  readonly values: readonly (number | null)[];
}

const HEIGHT = 150;
const DASHES = { value: [], stable: [2, 3], limit: [7, 4] };
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function linesOf({ points, min, max, limits }: Figures): Line[] {
  const lines: Line[] = [
    { label: limits ? "New pods" : "Value", role: "value", values: points.map(({ value }) => value ?? null) },
    { label: "Stable pods", role: "stable", values: points.map(({ stable }) => stable ?? null) },
    { label: "Limit", role: "limit", values: points.map((_, i) => limits?.[i] ?? null) },
    { label: "Upper limit", role: "limit", values: points.map(() => max ?? null) },
    { label: "Lower limit", role: "limit", values: points.map(() => min ?? null) },
  ];
  return lines.filter(({ values }) => values.some((value) => value !== null));
}

/** A limit also gets a point before the first look and after the last, so that it is a line even beside one look. */
function dataOf(figures: Figures): UPlot.AlignedData {
  const times = figures.points.map(({ time }) => Date.parse(time) / 1000);
  const [first = 0, last = 0] = [times[0], times.at(-1)];
  const margin = Math.max(1, (last - first) / 25);
  return [
    [first - margin, ...times, last + margin],
    ...linesOf(figures).map(({ role, values }) =>
      role === "limit" ? [values[0], ...values, values.at(-1)] : [null, ...values, null],
    ),
  ];
}

function optionsOf(figures: Figures, holder: HTMLElement): UPlot.Options {
  // A canvas knows no style sheet, so its colours are read from the elements around it.
  const colourOf = (role: string): string =>
    getComputedStyle(holder.parentElement?.querySelector(`.key-${role}`) ?? holder).color;
  const { color, borderColor, fontFamily } = getComputedStyle(holder);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false } };
  return {
    width: holder.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { y: { range: (_, low, high) => UPlot.rangeNum(Math.min(0, low), Math.max(0, high), 0.1, true) } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 90,
        incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400, 604_800],
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => new Date(tick * 1000).toTimeString().slice(0, "00:00:00".length)),
      },
      {
        ...axis,
        size: 52,
        space: 26,
        grid: { stroke: borderColor, width: 1 },
        values: (_, ticks) => ticks.map((tick) => SHORT.format(tick) + (figures.unit ?? "")),
      },
    ],
    series: [
      {},
      ...linesOf(figures).map(({ role }) => ({
        stroke: colourOf(role),
        width: role === "value" ? 2 : 1.5,
        dash: DASHES[role].map((length) => length * window.devicePixelRatio),
        points: { show: role !== "limit", size: 5, fill: role === "value" ? colourOf(role) : undefined },
      })),
    ],
  };
}

export function Plot({ plot, label }: { readonly plot: Figures; readonly label: string }): ReactNode {
  const holder = useRef<HTMLDivElement>(null);
  const theme = useTheme();
  const draw = useEffectEvent((element: HTMLElement) => new UPlot(optionsOf(plot, element), dataOf(plot), element));
  // Each reply is a new object, but the figures change only with a new look.
  const figures = JSON.stringify(plot);
  useEffect(() => {
    const element = holder.current;
    if (!element) return undefined;
    const chart = draw(element);
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizes.observe(element);
    return () => {
      resizes.disconnect();
      chart.destroy();
    };
  }, [figures, theme]);
  return (
    <div className="plot">
      <div ref={holder} className="canvas" style={{ height: HEIGHT }} role="img" aria-label={label} />
      <ul className="legend" aria-hidden="true">
        {linesOf(plot).map(({ label: text, role }) => (
          <li key={text}>
            <svg className={`key-${role}`} width={22} height={4}>
              <path d="M0 2h22" strokeDasharray={DASHES[role].join(" ")} />
            </svg>
            {text}
          </li>
        ))}
      </ul>
    </div>
  );
}
