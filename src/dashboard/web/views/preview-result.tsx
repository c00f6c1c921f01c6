import type { ReactNode } from "react";
import type { Preview } from "../../protocol.ts";
import { Bounded } from "../widgets/bounded.tsx";
import { Plan } from "../widgets/plan.tsx";
import { Empty, Section } from "../widgets/section.tsx";
import { HEALTH_LOOKS, State } from "../widgets/state.tsx";
import { capitalised, counted } from "../widgets/words.ts";

export function describeCheck({ problems, checked, skipped }: Preview["check"]): string {
  const errors = problems.filter(({ severity }) => severity === "error").length;
  const others = skipped > 0 ? ` and passed over ${counted(skipped, "other")}` : "";
  return `Checked ${counted(checked, "object")}${others}: ${counted(errors, "error")}, ${counted(problems.length - errors, "warning")}.`;
}

interface ResultProps {
  readonly preview: Preview;
  /** Absent if the manifest's text is not on the page. */
  readonly goToLine?: (line: number) => void;
}

export function PreviewResult({ preview: { check, plan }, goToLine }: ResultProps): ReactNode {
  return (
    <>
      <Section title="Check" note={describeCheck(check)}>
        {check.problems.length === 0 ? (
          <State {...HEALTH_LOOKS.good}>No problems</State>
        ) : (
          <Bounded items={check.problems} first={50}>
            {(shown) => (
              <ul className="entries">
                {shown.map(({ severity, line, column, object, field, message }, i) => (
                  <li key={i}>
                    <div>
                      <p>
                        <State
                          tone={severity === "error" ? "bad" : "warn"}
                          icon={severity === "error" ? "alert" : "info"}
                        >
                          {capitalised(severity)}
                        </State>{" "}
                        {object} {field && <code>{field}</code>}
                      </p>
                      <p>{message}</p>
                    </div>
                    {goToLine ? (
                      <button type="button" className="link" onClick={() => goToLine(line)}>
                        Line {line}:{column}
                      </button>
                    ) : (
                      <span className="muted">
                        Line {line}:{column}
                      </span>
                    )}
                  </li>
                ))}
              </ul>
            )}
          </Bounded>
        )}
      </Section>
      <Section title="Plan" note="what applying it would do">
        {plan ? <Plan plan={plan} /> : <Empty>There is a plan once the errors are fixed.</Empty>}
      </Section>
    </>
  );
}
