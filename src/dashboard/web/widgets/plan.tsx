import type { ReactNode } from "react";
import type { Part, PlanText } from "../../protocol.ts";
import { Bounded } from "./bounded.tsx";
import { Notice, Warnings } from "./notice.tsx";
import { Empty } from "./section.tsx";

/** What `trimtab plan` forecasts. */
export function Plan({ plan }: { readonly plan: Part<PlanText> }): ReactNode {
  if ("failure" in plan)
    return (
      <Notice tone="warn" icon="alert">
        <b>There is no forecast.</b>
        <span className="detail">{plan.failure.message}</span>
      </Notice>
    );
  const { objects, notes, warnings } = plan.value;
  return (
    <div className="plan">
      {objects.length === 0 && <Empty>The forecast shows no change.</Empty>}
      <Bounded items={objects} first={50}>
        {(shown) =>
          shown.map(({ headline, lines }, i) => (
            <div key={i} className="planned">
              <p>{headline}</p>
              {lines.length > 0 && (
                <pre className="listing">
                  {lines.map((line, j) => (
                    <span key={j}>{line}</span>
                  ))}
                </pre>
              )}
            </div>
          ))
        }
      </Bounded>
      <Warnings warnings={warnings} />
      <div className="notes muted small">
        {notes.map((note, i) => (
          <p key={i}>{note}</p>
        ))}
      </div>
    </div>
  );
}
