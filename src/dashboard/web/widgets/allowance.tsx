import type { ReactNode } from "react";
import { State } from "./state.tsx";
import { counted } from "./words.ts";

/** How many pods a budget or a flow control lets go now. */
export function Allowance({ allowed, noun }: { readonly allowed: number; readonly noun: string }): ReactNode {
  return allowed > 0 ? (
    <State tone="good" icon="check">
      Allows {counted(allowed, noun)}
    </State>
  ) : (
    <State tone="warn" icon="lock">
      Allows no {noun}
    </State>
  );
}
