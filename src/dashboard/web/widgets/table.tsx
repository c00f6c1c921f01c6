import type { ReactNode } from "react";
import { Bounded } from "./bounded.tsx";

export interface Column<Item> {
  readonly heading: string;
  readonly cell: (item: Item) => ReactNode;
  /** `number` is set to the right. `prose` may wrap. */
  readonly content?: "number" | "prose";
}

/** What is wider than a phone scrolls by itself, by keyboard too, and leaves the page in place. */
function Scroller({ label, children }: { readonly label: string; readonly children: ReactNode }): ReactNode {
  return (
    <div className="scroller" role="group" aria-label={label} tabIndex={0}>
      {children}
    </div>
  );
}

interface TableProps<Item> {
  readonly label: string;
  readonly items: readonly Item[];
  readonly keyOf: (item: Item) => string;
  /** A column that does not apply may be given as `false`. */
  readonly columns: readonly (Column<Item> | false)[];
}

export function Table<Item>({ label, items, keyOf, columns }: TableProps<Item>): ReactNode {
  const present = columns.filter((column) => column !== false);
  return (
    <Bounded items={items} first={25}>
      {(shown) => (
        <Scroller label={label}>
          <table aria-label={label}>
            <thead>
              <tr>
                {present.map(({ heading, content }, i) => (
                  <th key={i} scope="col" className={content}>
                    {heading}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((item) => (
                <tr key={keyOf(item)}>
                  {present.map(({ cell, content }, i) => (
                    <td key={i} className={content}>
                      {cell(item) ?? <span className="muted">–</span>}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </Scroller>
      )}
    </Bounded>
  );
}
