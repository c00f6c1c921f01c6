import { type ReactNode, useId } from "react";
import type { Answer } from "../data/request.ts";
import { Icon } from "./icon.tsx";
import { FailedPart } from "./notice.tsx";

interface SectionProps {
  readonly title: string;
  /** Beside the title. */
  readonly note?: ReactNode;
  readonly children: ReactNode;
}

export function Section({ title, note, children }: SectionProps): ReactNode {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <div className="card-head">
        <h2 id={id}>{title}</h2>
        {note && <span className="muted">{note}</span>}
      </div>
      <div className="card-body">{children}</div>
    </section>
  );
}

export function Empty({ children }: { readonly children: ReactNode }): ReactNode {
  return <p className="muted">{children}</p>;
}

export function Pending({ children }: { readonly children: ReactNode }): ReactNode {
  return (
    <p className="state plain">
      <Icon name="spinner" />
      {children}
    </p>
  );
}

interface LoadedProps<T> {
  /** Undefined while it loads. */
  readonly part: Answer<T> | undefined;
  readonly children: (value: T) => ReactNode;
}

/** A part that loads, and may fail, on its own. */
export function Loaded<T>({ part, children }: LoadedProps<T>): ReactNode {
  if (!part) return <Pending>Loading…</Pending>;
  return "failure" in part ? <FailedPart failure={part.failure} /> : children(part.value);
}
