import type { ReactNode } from "react";
import { Link } from "wouter";
import type { ReleasePage, Target, WorkloadPage } from "../../protocol.ts";
import { ActionBar } from "../actions/bar.tsx";
import { pathTo, withQuery } from "../routes.ts";
import { Meter } from "../widgets/meter.tsx";
import { Notice } from "../widgets/notice.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { ATTENTION_LOOKS, AttentionState, HEALTH_LOOKS } from "../widgets/state.tsx";
import { Age } from "../widgets/time.tsx";
import { formatNumber } from "../widgets/words.ts";

const ACTIVITY_LOOKS = { running: HEALTH_LOOKS.busy, done: HEALTH_LOOKS.good, failed: HEALTH_LOOKS.bad };

interface HeadingProps {
  readonly page: ReleasePage | WorkloadPage;
  /** A release's workload, or a workload's release. */
  readonly related?: Target & { readonly title: string };
  readonly old: boolean;
}

/** What it is, where it stands, and what can be done to it. */
export function Heading({ page, related, old }: HeadingProps): ReactNode {
  const { row, facts, progress, actions, seen, activity } = page;
  const { tone } = ATTENTION_LOOKS[row.attention];
  const relatedName = related && `${related.title} ${related.name}`;
  return (
    <>
      <div className="heading">
        <div className="identity">
          <nav className="crumbs" aria-label="Breadcrumb">
            <Link href="/">Overview</Link>
            {row.namespace && <Link href={withQuery("/", { namespace: row.namespace })}>{row.namespace}</Link>}
          </nav>
          <h1>
            <span className="muted">{row.title}</span> {row.name}
          </h1>
          <ul className="facts">
            {related && (
              <li>
                <Link href={pathTo(related)}>{relatedName}</Link>
              </li>
            )}
            {facts.map((fact, i) => fact !== relatedName && <li key={i}>{fact}</li>)}
          </ul>
        </div>
        <ActionBar row={row} actions={actions} seen={seen} old={old} />
      </div>
      {activity && (
        <Notice {...ACTIVITY_LOOKS[activity.state]}>
          <Sentence text={activity.message} />
        </Notice>
      )}
      <section className={`card summary ${tone}`} aria-label="Status">
        <div>
          <AttentionState attention={row.attention} />
          {row.since && (
            <span className="muted">
              {" "}
              for <Age time={row.since} />
            </span>
          )}
          <p>
            <Sentence text={row.message} />
          </p>
        </div>
        <div className="progress">
          <span>
            <b>
              {formatNumber(progress.done)}/{formatNumber(progress.total)}
            </b>{" "}
            {progress.label}
          </span>
          <Meter value={progress.done} total={progress.total} tone={tone} />
        </div>
      </section>
    </>
  );
}
