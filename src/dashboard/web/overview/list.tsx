/** Draws only the rows in sight, so that thousands cost as little as thirty. */
import { defaultRangeExtractor, type Range, useWindowVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, type ReactNode, useCallback, useLayoutEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import type { Row } from "../../protocol.ts";
import { HEADINGS, RowCells } from "./row.tsx";

const ROW_HEIGHT = 53;
const MOVES = new Map([
  ["ArrowDown", 1],
  ["ArrowUp", -1],
  ["PageDown", 10],
  ["PageUp", -10],
  ["End", Infinity],
  ["Home", -Infinity],
]);

/** On going back, the browser would restore the position before the rows are there. So the history entry holds it. */
const rememberPosition = (): void => window.history.replaceState(window.scrollY, "");
const rememberedPosition = (): number => Number(window.history.state) || window.scrollY;

export function RowList({ rows }: { readonly rows: readonly Row[] }): ReactNode {
  const body = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [focusedId, setFocusedId] = useState<string>();
  const focused = rows.findIndex(({ id }) => id === focusedId);
  // Notices come and go above the list.
  useLayoutEffect(() => setTop(Math.round((body.current?.getBoundingClientRect().top ?? 0) + window.scrollY)), [rows]);

  // The row with the focus stays wherever it moves, and so do its neighbours, for Tab.
  const rangeExtractor = useCallback(
    (range: Range) => {
      const near = focused < 0 ? [] : [focused - 1, focused, focused + 1].filter((i) => i >= 0 && i < range.count);
      return [...new Set([...defaultRangeExtractor(range), ...near])].sort((a, b) => a - b);
    },
    [focused],
  );
  const list = useWindowVirtualizer({
    count: rows.length,
    estimateSize: () => ROW_HEIGHT,
    getItemKey: useCallback((index: number) => rows[index]?.id ?? index, [rows]),
    overscan: 8,
    scrollMargin: top,
    initialOffset: rememberedPosition,
    rangeExtractor,
  });

  function moveFocus(event: KeyboardEvent): void {
    const move = MOVES.get(event.key);
    if (move === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(rows.length - 1, focused + move));
    flushSync(() => setFocusedId(rows[index]?.id));
    body.current?.querySelector<HTMLElement>(`[data-index="${index}"] a`)?.focus();
  }

  return (
    <div className="card rows" role="table" aria-label="Workloads and releases" aria-rowcount={rows.length + 1}>
      <div className="row headings" role="row" aria-rowindex={1}>
        {HEADINGS.map((heading) => (
          <div key={heading} role="columnheader">
            {heading}
          </div>
        ))}
      </div>
      <div
        ref={body}
        role="rowgroup"
        style={{ height: list.getTotalSize() }}
        onKeyDown={moveFocus}
        onClickCapture={rememberPosition}
      >
        {list.getVirtualItems().map(({ index, start }) => {
          const row = rows[index];
          return (
            row && (
              <div
                key={row.id}
                ref={list.measureElement}
                className="row"
                role="row"
                aria-rowindex={index + 2}
                data-index={index}
                style={{ top: start - top }}
                onFocus={() => setFocusedId(row.id)}
              >
                <RowCells row={row} />
              </div>
            )
          );
        })}
      </div>
    </div>
  );
}
