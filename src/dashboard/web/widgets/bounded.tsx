import { type ReactNode, useState } from "react";
import { formatNumber } from "./words.ts";

const MORE = 200;

interface BoundedProps<Item> {
  readonly items: readonly Item[];
  /** How many are shown at first. */
  readonly first: number;
  readonly children: (shown: readonly Item[]) => ReactNode;
}

/** Draws the start of a list that may have thousands of items, and more on request. */
export function Bounded<Item>({ items, first, children }: BoundedProps<Item>): ReactNode {
  const [limit, setLimit] = useState(first);
  const hidden = items.length - limit;
  return (
    <>
      {children(items.slice(0, limit))}
      {items.length > first && (
        <p className="more">
          {/* One button for both, so that it keeps the focus when the list's end is reached. */}
          <button type="button" onClick={() => setLimit(hidden > 0 ? limit + MORE : first)}>
            {hidden > 0 ? `Show ${Math.min(hidden, MORE)} more` : "Show fewer"}
          </button>
          <span className="muted">
            {formatNumber(Math.min(limit, items.length))} of {formatNumber(items.length)}
          </span>
        </p>
      )}
    </>
  );
}
