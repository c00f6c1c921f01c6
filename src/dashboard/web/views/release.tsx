import type { ReactNode } from "react";
import type { Live, ReleasePage } from "../../protocol.ts";
import { LIVE, usePoll } from "../data/poll.ts";
import { LiveView, Title } from "../frame/states.tsx";
import { useBackground } from "../object/background.ts";
import { TemplateDiff } from "../object/diff.tsx";
import { Gates } from "../object/gates.tsx";
import { Heading } from "../object/heading.tsx";
import { Events, History } from "../object/past.tsx";
import { Pods, Revisions } from "../object/pods.tsx";
import { Steps, Traffic } from "../object/steps.tsx";
import { Why } from "../object/why.tsx";
import { withQuery } from "../routes.ts";

function Release({ page, old }: { readonly page: ReleasePage; readonly old: boolean }): ReactNode {
  const { why, templates, history, events } = useBackground(page, old);
  const { row, steps, gates, traffic, revisions, pods } = page;
  return (
    <>
      <Heading page={page} related={row.workload} old={old} />
      <div className="columns">
        <Steps steps={steps} stopped={row.release?.outcome === "failed"} />
        <Traffic traffic={traffic} />
      </div>
      <div className="columns">
        <div>
          {row.attention !== "healthy" && <Why why={why} />}
          <Gates gates={gates} />
          <Revisions revisions={revisions} pods={pods} />
          <TemplateDiff templates={templates} />
          <Pods pods={pods} row={row} />
        </div>
        <div>
          <History history={history} />
          <Events events={events} />
        </div>
      </div>
    </>
  );
}

export function ReleaseView({ namespace, name }: { readonly namespace: string; readonly name: string }): ReactNode {
  const polled = usePoll<Live<ReleasePage>>(withQuery("/api/release", { namespace, name }), LIVE);
  const subject = `Rollout ${namespace}/${name}`;
  return (
    <>
      <Title text={subject} />
      <LiveView<ReleasePage> subject={subject} polled={polled}>
        {(page, old) => <Release page={page} old={old} />}
      </LiveView>
    </>
  );
}
