/** A curve as an SVG or PNG file. */
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { along, type Curve } from "./curve.ts";

const [WIDTH, HEIGHT] = [800, 600];
const AREA = { left: 84, right: 770, top: 70, bottom: 530 };
const TITLE_LINE = 84;

function text(content: string, attributes: string): string {
  return `<text ${attributes}>${content.replace(/[<>&]/g, (c) => `&#${c.charCodeAt(0)};`)}</text>`;
}

function titleLines(title: string): string[] {
  const shown = title.length > 2 * TITLE_LINE ? `${title.slice(0, 2 * TITLE_LINE - 1)}…` : title;
  const lines = [shown.slice(0, TITLE_LINE), shown.slice(TITLE_LINE)].filter(Boolean);
  return lines.map((line, i) => text(line, `x="${WIDTH / 2}" y="${50 - 10 * lines.length + 20 * i}" font-size="15"`));
}

export function svgOf({ title, points, x, y }: Curve): string {
  const { left, right, top, bottom } = AREA;
  const across = (value: number): string => (left + along(x, value) * (right - left)).toFixed(1);
  const up = (value: number): string => (bottom - along(y, value) * (bottom - top)).toFixed(1);
  const grid = [
    ...x.ticks.map((tick) => `M${across(tick)} ${top}V${bottom}`),
    ...y.ticks.map((tick) => `M${left} ${up(tick)}H${right}`),
  ];
  const line = points.map(([input, result]) => `${across(input)},${up(result)}`).join(" ");
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}"`,
    ` font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13" text-anchor="middle" fill="#1f2933">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    `<path d="${grid.join("")}" stroke="#e1e5ea" fill="none"/>`,
    `<path d="M${left} ${top}V${bottom}H${right}" stroke="#52606d" fill="none"/>`,
    `<polyline points="${line}" stroke="#0b6bcb" stroke-width="2.5" stroke-linejoin="round" fill="none"/>`,
    ...titleLines(title),
    ...x.ticks.map((tick) => text(String(tick), `x="${across(tick)}" y="${bottom + 20}"`)),
    ...y.ticks.map((tick) => text(String(tick), `x="${left - 8}" y="${up(tick)}" dy="4" text-anchor="end"`)),
    text(x.label, `x="${(left + right) / 2}" y="${bottom + 50}" font-size="14"`),
    text(y.label, `transform="translate(24 ${(top + bottom) / 2}) rotate(-90)" font-size="14"`),
    "</svg>\n",
  ].join("\n");
}

/** `assets` holds the renderer and its one font, so the picture is the same on a machine that has no fonts. */
export async function pngOf(curve: Curve, assets: string): Promise<Uint8Array> {
  const asset = (name: string): Promise<Buffer> =>
    readFile(join(assets, name)).catch((cause: unknown) => {
      throw new Error("this installation cannot draw PNG files; write an .svg, or use the npm package", { cause });
    });
  const [renderer, font] = await Promise.all([asset("resvg.wasm"), asset("font.ttf")]);
  const { initWasm, Resvg } = await import("@resvg/resvg-wasm");
  await initWasm(renderer);
  return new Resvg(svgOf(curve), { font: { fontBuffers: [font] } }).render().asPng();
}
