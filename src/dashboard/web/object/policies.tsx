/** The policies that act on a workload's pods. */
import type { ReactNode } from "react";
import type { WorkloadPage } from "../../protocol.ts";
import { Allowance } from "../widgets/allowance.tsx";
import { Empty, Section } from "../widgets/section.tsx";
import { HEALTH_LOOKS, State } from "../widgets/state.tsx";
import { Table } from "../widgets/table.tsx";
import { counted } from "../widgets/words.ts";

interface Sight {
  /** Something could not be read, so an empty section does not prove that there is nothing. */
  readonly partial: boolean;
}

const NONE_IN_SIGHT = "None among what you may see.";

export function Spread({ spread, partial }: Pick<WorkloadPage, "spread"> & Sight): ReactNode {
  return (
    <Section title="Spread" note={spread && `by ${spread.by}`}>
      {spread ? (
        <Table
          label="Subsets"
          items={spread.subsets}
          keyOf={({ name }) => name}
          columns={[
            { heading: "Subset", cell: ({ name }) => name },
            { heading: "Pods", content: "number", cell: ({ pods }) => pods },
            { heading: "Ready", content: "number", cell: ({ ready }) => ready },
            { heading: "Limit", cell: ({ limit }) => limit },
            { heading: "State", cell: ({ health, state }) => <State {...HEALTH_LOOKS[health]}>{state}</State> },
          ]}
        />
      ) : (
        <Empty>{partial ? NONE_IN_SIGHT : "Nothing spreads its pods over subsets."}</Empty>
      )}
    </Section>
  );
}

export function Budgets({ budgets, partial }: Pick<WorkloadPage, "budgets"> & Sight): ReactNode {
  return (
    <Section title="Budgets">
      {budgets.length === 0 ? (
        <Empty>{partial ? NONE_IN_SIGHT : "No budget covers its pods."}</Empty>
      ) : (
        <ul className="entries">
          {budgets.map(({ name, limit, available, total, needed, allowed }, i) => (
            <li key={i}>
              <div>
                <p className="spread">
                  <b>{name}</b> <Allowance allowed={allowed} noun="disruption" />
                </p>
                <p className="muted">
                  {limit}: {available} of {total} available, {needed} needed
                </p>
              </div>
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}

export function Sidecars({ sidecars }: Pick<WorkloadPage, "sidecars">): ReactNode {
  return (
    <Section title="Sidecars">
      {sidecars.length === 0 ? (
        <Empty>No SidecarSet has added to its pods.</Empty>
      ) : (
        <ul className="entries">
          {sidecars.map(({ set, pods }) => (
            <li key={set}>
              <div>
                <span className="muted">SidecarSet</span> <b>{set}</b>
              </div>
              <span>in {counted(pods, "pod")}</span>
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}
