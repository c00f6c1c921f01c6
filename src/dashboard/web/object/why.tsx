import type { ReactNode } from "react";
import type { Cause } from "../../protocol.ts";
import { Warnings } from "../widgets/notice.tsx";
import { Empty, Loaded, Section } from "../widgets/section.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { Age } from "../widgets/time.tsx";
import type { BackgroundParts } from "./background.ts";

function Causes({ causes }: { readonly causes: readonly Cause[] }): ReactNode {
  return (
    <ul className="causes">
      {causes.map(({ object, others, reason, message, since, alike, unblock, because }, i) => (
        <li key={i}>
          <p>
            <b>{object}</b>
            {others ? ` and ${others} more` : ""} <span className="tag">{reason}</span>{" "}
            {since && (
              <span className="muted small">
                for <Age time={since} />
              </span>
            )}
          </p>
          <p>
            <Sentence text={message} />
            {alike ? <span className="muted"> ({alike} more like it)</span> : null}
          </p>
          {unblock && (
            <p className="remedy">
              <b>Remedy:</b> <Sentence text={unblock} />
            </p>
          )}
          {because.length > 0 && <Causes causes={because} />}
        </li>
      ))}
    </ul>
  );
}

/** The tree of `trimtab why`. */
export function Why({ why }: Pick<BackgroundParts, "why">): ReactNode {
  return (
    <Section title="Why" note="what it waits for, down to the root cause">
      <Loaded part={why}>
        {({ causes, warnings }) => (
          <>
            {causes.length > 0 ? <Causes causes={causes} /> : <Empty>It is not waiting for anything.</Empty>}
            <Warnings warnings={warnings} />
          </>
        )}
      </Loaded>
    </Section>
  );
}
