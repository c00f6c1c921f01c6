import type { ReactNode } from "react";
import type { Tone } from "./state.tsx";

interface MeterProps {
  readonly value: number;
  readonly total: number;
  readonly tone: Tone;
}

/** Draws figures that stand beside it as text, so a screen reader skips it. */
export function Meter({ value, total, tone }: MeterProps): ReactNode {
  return (
    <span className={`meter ${tone}`} aria-hidden="true">
      <span style={{ width: `${total > 0 ? Math.min(100, (100 * value) / total) : 0}%` }} />
    </span>
  );
}
