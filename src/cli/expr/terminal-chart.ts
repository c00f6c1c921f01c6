/** A curve in Braille characters, each of which holds two dots by four. */
import type { Paint } from "../render/terminal.ts";
import { along, type Curve } from "./curve.ts";

const DOT_BITS = [0x01, 0x08, 0x02, 0x10, 0x04, 0x20, 0x40, 0x80];

function dots({ points, x, y }: Curve, columns: number, rows: number): string[] {
  const cells = new Uint8Array(columns * rows);
  // The ends of the vertical axis are in the middle of their rows, level with their labels.
  const placed = points.map(([across, up]) => ({
    left: along(x, across) * (columns * 2 - 1),
    top: (1 - along(y, up)) * (rows - 1) * 4 + 2,
  }));
  placed.forEach((to, i) => {
    const from = placed[i - 1] ?? to;
    const steps = Math.ceil(Math.max(Math.abs(to.left - from.left), Math.abs(to.top - from.top), 1));
    for (let step = 1; step <= steps; step++) {
      const left = Math.round(from.left + ((to.left - from.left) * step) / steps);
      const top = Math.round(from.top + ((to.top - from.top) * step) / steps);
      const cell = (top >> 2) * columns + (left >> 1);
      cells[cell] = (cells[cell] ?? 0) | (DOT_BITS[(top & 3) * 2 + (left & 1)] ?? 0);
    }
  });
  return Array.from({ length: rows }, (_, row) =>
    Array.from(cells.subarray(row * columns, (row + 1) * columns), (bits) =>
      bits === 0 ? " " : String.fromCodePoint(0x2800 + bits),
    ).join(""),
  );
}

export function terminalChart(curve: Curve, width: number, paint: Paint): string[] {
  const { x, y } = curve;
  const labels = y.ticks.map(String).reverse();
  const margin = Math.max(...labels.map(({ length }) => length));
  const columns = Math.max(20, Math.min(width, 100) - margin - 6);
  const body = dots(curve, columns, labels.length * 2 - 1).map((line, row) => {
    const label = labels[row / 2];
    return `${(label ?? "").padStart(margin)} ${label ? "┤" : "│"}${paint("cyan", line.trimEnd())}`;
  });
  const rule = Array.from({ length: columns }, () => "─");
  let numbers = "";
  for (const tick of x.ticks) {
    const column = Math.round(along(x, tick) * (columns * 2 - 1)) >> 1;
    rule[column] = "┬";
    if (numbers === "" || column > numbers.length) numbers = numbers.padEnd(column) + String(tick);
  }
  const indent = " ".repeat(margin + 1);
  return [
    paint("bold", curve.title),
    "",
    paint("dim", y.label),
    ...body,
    `${indent}└${rule.join("")}`,
    `${indent} ${numbers}`,
    paint("dim", x.label.padStart(margin + 2 + columns)),
  ];
}
