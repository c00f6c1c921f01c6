/** How far a release has come: in steps, and in traffic. */
import type { ReactNode } from "react";
import type { ReleasePage, Share } from "../../protocol.ts";
import { Icon } from "../widgets/icon.tsx";
import { Meter } from "../widgets/meter.tsx";
import { Empty, Section } from "../widgets/section.tsx";
import { HEALTH_LOOKS, State } from "../widgets/state.tsx";

interface StepsProps extends Pick<ReleasePage, "steps"> {
  /** The release has failed, and goes no further by itself. */
  readonly stopped: boolean;
}

export function Steps({ steps, stopped }: StepsProps): ReactNode {
  const words = { done: "done", current: stopped ? "stopped here" : "now", ahead: "ahead" };
  return (
    <Section title="Steps">
      {steps.length === 0 ? (
        <Empty>It has no steps.</Empty>
      ) : (
        <ol className={stopped ? "steps bad" : "steps busy"}>
          {steps.map(({ label, state }, i) => (
            <li key={i} className={state} aria-current={state === "current" ? "step" : undefined}>
              <span className="step-mark" aria-hidden="true">
                {state === "done" ? <Icon name="tick" /> : i + 1}
              </span>
              <span className="step-text">
                <span className="small muted">
                  Step {i + 1} · {words[state]}
                </span>{" "}
                <span className="detail">{label}</span>
              </span>
            </li>
          ))}
        </ol>
      )}
    </Section>
  );
}

function Split({ name, share }: { readonly name: string; readonly share?: Share }): ReactNode {
  const weight = share ? share.weight : 0;
  return (
    <div>
      <dt>{name}</dt>
      <dd>
        {share ? `New pods get ${share.text}` : "Stable pods get all requests"}
        {weight !== undefined && <Meter value={weight} total={100} tone="busy" />}
      </dd>
    </div>
  );
}

export function Traffic({ traffic }: Pick<ReleasePage, "traffic">): ReactNode {
  const agrees = traffic?.wanted?.text === traffic?.inForce?.text;
  const state = <State {...HEALTH_LOOKS[agrees ? "good" : "busy"]}>{agrees ? "As wanted" : "Not yet as wanted"}</State>;
  return (
    <Section title="Traffic" note={traffic && state}>
      {traffic ? (
        <dl className="splits">
          <Split name="Wanted" share={traffic.wanted} />
          <Split name="Actual" share={traffic.inForce} />
        </dl>
      ) : (
        <Empty>It routes no traffic, so requests follow the pods.</Empty>
      )}
    </Section>
  );
}
