import type { ReactNode } from "react";
import type { Live, ProtectionPage } from "../../protocol.ts";
import { LIVE, usePoll } from "../data/poll.ts";
import { LiveView, Title } from "../frame/states.tsx";
import { Allowance } from "../widgets/allowance.tsx";
import { Meter } from "../widgets/meter.tsx";
import { Empty, Loaded, Section } from "../widgets/section.tsx";
import { Table } from "../widgets/table.tsx";
import { clockTime } from "../widgets/time.tsx";
import { counted, formatNumber, qualified } from "../widgets/words.ts";

/** Those that allow nothing come first. */
const byClosed = (a: { readonly allowed: number }, b: { readonly allowed: number }): number =>
  Number(a.allowed > 0) - Number(b.allowed > 0);

function Budgets({ budgets }: Pick<ProtectionPage, "budgets">): ReactNode {
  return (
    <Section title="Budgets" note="how many pods may be disrupted">
      <Loaded part={budgets}>
        {(items) =>
          items.length === 0 ? (
            <Empty>There is no PodUnavailableBudget.</Empty>
          ) : (
            <Table
              label="Budgets"
              items={items}
              keyOf={qualified}
              columns={[
                { heading: "Budget", cell: (budget) => <b>{qualified(budget)}</b> },
                { heading: "Now", cell: ({ allowed }) => <Allowance allowed={allowed} noun="disruption" /> },
                { heading: "Covers", content: "prose", cell: ({ covers }) => covers },
                { heading: "Limit", cell: ({ limit }) => limit },
                { heading: "Available", content: "number", cell: ({ available, total }) => `${available} of ${total}` },
                { heading: "Needed", content: "number", cell: ({ needed }) => needed },
              ]}
            />
          )
        }
      </Loaded>
    </Section>
  );
}

function FlowControls({ flowControls }: Pick<ProtectionPage, "flowControls">): ReactNode {
  return (
    <Section title="Flow control" note="how fast pods may be deleted">
      <Loaded part={flowControls}>
        {(items) =>
          items.length === 0 ? (
            <Empty>No flow control limits the deletion of pods.</Empty>
          ) : (
            <Table
              label="Flow controls"
              items={items.toSorted(byClosed)}
              keyOf={({ name }) => name}
              columns={[
                { heading: "Flow control", cell: ({ name }) => <b>{name}</b> },
                { heading: "Now", cell: ({ allowed }) => <Allowance allowed={allowed} noun="deletion" /> },
                {
                  heading: "Used",
                  cell: ({ rules }) =>
                    rules.map(({ interval, limit, used }, i) => (
                      <span key={i} className="line">
                        <Meter value={used} total={limit} tone={used < limit ? "busy" : "warn"} />
                        {used} of {limit} in {interval}
                      </span>
                    )),
                },
                { heading: "Reopens", cell: ({ reopens }) => reopens && clockTime(reopens) },
              ]}
            />
          )
        }
      </Loaded>
    </Section>
  );
}

function Dependents({ dependents }: Pick<ProtectionPage, "dependents">): ReactNode {
  return (
    <Section title="Pods that depend on the manager">
      <Loaded part={dependents}>
        {({ total, groups }) =>
          groups.length === 0 ? (
            <Empty>No pod does. While the manager is down, pods are created and deleted as usual.</Empty>
          ) : (
            <>
              <p>
                While the manager is down, these requests fail for <b>{counted(total, "pod")}</b>.
              </p>
              <Table
                label="Dependent pods"
                items={groups}
                keyOf={({ namespace, owner, blocked, policies }) => [namespace, owner, ...blocked, ...policies].join()}
                columns={[
                  { heading: "Namespace", cell: ({ namespace }) => namespace },
                  { heading: "Owner", cell: ({ owner }) => <b>{owner}</b> },
                  { heading: "Pods", content: "number", cell: ({ pods }) => formatNumber(pods) },
                  { heading: "Requests that fail", cell: ({ blocked }) => blocked.join(", ") },
                  { heading: "Because of", content: "prose", cell: ({ policies }) => policies.join(", ") || undefined },
                ]}
              />
            </>
          )
        }
      </Loaded>
    </Section>
  );
}

export function ProtectionView(): ReactNode {
  return (
    <>
      <Title text="Protection" />
      <LiveView<ProtectionPage> subject="This" polled={usePoll<Live<ProtectionPage>>("/api/protection", LIVE)}>
        {({ budgets, flowControls, dependents }) => (
          <>
            <div>
              <h1>Protection</h1>
              <p className="muted">What guards the pods, and what it allows now.</p>
            </div>
            <Budgets budgets={budgets} />
            <FlowControls flowControls={flowControls} />
            <Dependents dependents={dependents} />
          </>
        )}
      </LiveView>
    </>
  );
}
