import { memo, type ReactNode } from "react";
import { Link } from "wouter";
import type { ReleaseLine } from "#workload/status/listing";
import type { Row } from "../../protocol.ts";
import { pathTo } from "../routes.ts";
import { Meter } from "../widgets/meter.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { ATTENTION_LOOKS, AttentionState, Verdict } from "../widgets/state.tsx";
import { Age } from "../widgets/time.tsx";
import { capitalised, counted, formatNumber } from "../widgets/words.ts";

export const HEADINGS = ["State", "Name", "Status", "Pods", "Release"];

function ReleaseCell({ outcome, step, steps, traffic, gate }: ReleaseLine): ReactNode {
  return (
    <>
      <span className="line">
        {step === undefined ? (
          <span className="muted">
            {capitalised(outcome)} · {counted(steps, "step")}
          </span>
        ) : (
          `Step ${step} of ${steps}`
        )}
        {traffic && <span title={`Traffic: ${traffic}`}> · traffic {traffic}</span>}
      </span>
      {gate && (
        <span className="line small" title={`Gate ${gate.name}: ${gate.phase}`}>
          <Verdict word={gate.phase} /> <span className="muted">gate {gate.name}</span>
        </span>
      )}
    </>
  );
}

export const RowCells = memo(({ row }: { readonly row: Row }): ReactNode => {
  const { attention, since, name, namespace, title, workload, message, images, pods, release } = row;
  const about = [namespace, workload ? `${title} of ${workload.title}` : title].filter(Boolean).join(" · ");
  return (
    <>
      <div role="cell" className="row-state">
        <AttentionState attention={attention} />
        {since && (
          <span className="line small muted">
            for <Age time={since} />
          </span>
        )}
      </div>
      <div role="cell" className="row-name">
        <Link className="line" href={pathTo(row)} title={name}>
          {name}
        </Link>
        <span className="line small muted" title={about}>
          {about}
        </span>
      </div>
      <div role="cell" className="row-status">
        <span className={attention === "healthy" ? "line muted" : "line"} title={message}>
          <Sentence text={message} />
        </span>
        <span className="line small muted mono" title={images}>
          {images}
        </span>
      </div>
      <div role="cell" className="row-pods">
        <span className="line">
          {formatNumber(pods.ready)}/{formatNumber(pods.desired)} ready
        </span>
        {pods.updated < pods.desired && (
          <span className="line small muted">
            <Meter value={pods.updated} total={pods.desired} tone={ATTENTION_LOOKS[attention].tone} />
            {formatNumber(pods.updated)} updated
          </span>
        )}
      </div>
      <div role="cell" className="row-release">
        {release && <ReleaseCell {...release} />}
      </div>
    </>
  );
});
