import { styleText } from "node:util";
import { createLogUpdate } from "log-update";
import type { Invocation } from "../invocation.ts";

export { table } from "#inspect/table";

export type Style = "bold" | "dim" | "green" | "yellow" | "red" | "cyan";
export type Paint = (style: Style, text: string) => string;

export function isInteractive({ out, env }: Invocation): boolean {
  return out.isTTY === true && env.TERM !== "dumb";
}

export function painter(invocation: Invocation): Paint {
  const coloured = isInteractive(invocation) && !invocation.env.NO_COLOR;
  return (style, text) => (coloured ? styleText(style, text, { validateStream: false }) : text);
}

export interface Frame {
  /** The whole picture, in at most this many lines if it can be. */
  lines(height: number): string[];
  /** One line for each thing that can change, for output that cannot be redrawn. */
  readonly facts: readonly string[];
}

export interface Screen {
  show(frame: Frame): void;
  /** Leaves the last frame on the screen. */
  done(): void;
}

/** Redraws in place on a terminal. Elsewhere it prints the first picture, and then only the facts that are new. */
export function liveScreen(invocation: Invocation): Screen {
  const { out } = invocation;
  if (isInteractive(invocation)) {
    // The library hides the cursor through signal handlers of its own, which would end the process before it cleans up.
    const redraw = createLogUpdate(out, { showCursor: true });
    let drawn: string | undefined;
    return {
      show(frame) {
        const text = frame.lines((out.rows || 24) - 2).join("\n");
        if (text === drawn) return;
        drawn = text;
        // The library's partial redraw skips equal last lines even when they have moved, which leaves stale rows.
        redraw.clear();
        redraw(text);
      },
      done: () => redraw.done(),
    };
  }
  let shown: Set<string> | undefined;
  return {
    show(frame) {
      const lines = shown ? frame.facts.filter((fact) => !shown?.has(fact)) : frame.lines(Infinity);
      shown = new Set(frame.facts);
      for (const line of lines) out.write(`${line}\n`);
    },
    done: () => undefined,
  };
}
