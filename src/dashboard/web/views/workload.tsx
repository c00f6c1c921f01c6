import type { ReactNode } from "react";
import type { Live, Target, WorkloadPage } from "../../protocol.ts";
import { LIVE, usePoll } from "../data/poll.ts";
import { LiveView, Title } from "../frame/states.tsx";
import { useBackground } from "../object/background.ts";
import { Heading } from "../object/heading.tsx";
import { Events, History } from "../object/past.tsx";
import { Pods, Revisions } from "../object/pods.tsx";
import { Budgets, Sidecars, Spread } from "../object/policies.tsx";
import { Why } from "../object/why.tsx";
import { withQuery } from "../routes.ts";
import { qualified } from "../widgets/words.ts";

function Workload({ page, old }: { readonly page: Live<WorkloadPage>; readonly old: boolean }): ReactNode {
  const { why, history, events } = useBackground(page, old);
  const { row, release, revisions, pods, spread, budgets, sidecars } = page;
  const partial = page.warnings.length > 0;
  return (
    <>
      <Heading page={page} related={release && { ...release, title: "Rollout" }} old={old} />
      <div className="columns">
        <div>
          <Why why={why} />
          <Revisions revisions={revisions} pods={pods} />
          <Pods pods={pods} row={row} />
          <Spread spread={spread} partial={partial} />
        </div>
        <div>
          <Budgets budgets={budgets} partial={partial} />
          <Sidecars sidecars={sidecars} />
          <History history={history} />
          <Events events={events} />
        </div>
      </div>
    </>
  );
}

export function WorkloadView({ kind, namespace, name }: Target): ReactNode {
  const polled = usePoll<Live<WorkloadPage>>(withQuery("/api/workload", { kind, namespace, name }), LIVE);
  const subject = `${polled.data?.row.title ?? kind} ${qualified({ namespace, name })}`;
  return (
    <>
      <Title text={subject} />
      <LiveView<WorkloadPage> subject={subject} polled={polled}>
        {(page, old) => <Workload page={page} old={old} />}
      </LiveView>
    </>
  );
}
