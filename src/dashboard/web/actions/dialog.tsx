import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import type { ActionForecast, ActionName, ActionRequest, ActionResult } from "../../protocol.ts";
import { type Answer, type Problem, post } from "../data/request.ts";
import { Icon } from "../widgets/icon.tsx";
import { Notice } from "../widgets/notice.tsx";
import { Plan } from "../widgets/plan.tsx";
import { Pending } from "../widgets/section.tsx";
import { Code, Sentence } from "../widgets/sentence.tsx";
import { capitalised, qualified } from "../widgets/words.ts";

/** They throw a release away, or skip its remaining steps. */
const DRASTIC: ReadonlySet<ActionName> = new Set(["abort", "undo", "promote"]);

function Command({ text }: { readonly text: string }): ReactNode {
  const [label, setLabel] = useState("Copy");
  const copy = (): void =>
    void navigator.clipboard.writeText(text).then(
      () => setLabel("Copied"),
      () => setLabel("Copying is blocked"),
    );
  return (
    <div className="command">
      <Code text={text} />
      <button type="button" aria-live="polite" onClick={copy}>
        <Icon name="copy" /> {label}
      </button>
    </div>
  );
}

function Forecast({ summary, plan, command }: ActionForecast): ReactNode {
  return (
    <>
      <p>
        <Sentence text={summary} />
      </p>
      <h3>Forecast</h3>
      <Plan plan={plan} />
      <h3>The same as a command</h3>
      <Command text={command} />
    </>
  );
}

function Refusal({ failure, sent }: { readonly failure: Problem; readonly sent: boolean }): ReactNode {
  const { reason, message } = failure;
  const unanswered = sent && (reason === "Disconnected" || reason === "Unreachable");
  const headline = unanswered
    ? "There was no answer, so it may or may not have been done. Look at the page before you try again."
    : reason === "MovedOn"
      ? "Refused: it has moved on since the page showed it. Nothing was done."
      : "Nothing was done.";
  return (
    <Notice tone="bad" icon="alert" role="alert">
      <b>{headline}</b>
      <span className="detail">
        <Sentence text={message} />
      </span>
    </Notice>
  );
}

interface DialogProps {
  readonly request: ActionRequest;
  /** The target's kind, as people call it. */
  readonly title: string;
  /** The page no longer shows what it did when the button was pressed. */
  readonly movedOn: boolean;
  /** Another reason why it cannot be confirmed now. */
  readonly obstacle?: string;
  /** Gets the result's message, if the action was taken. */
  readonly onClosed: (message?: string) => void;
}

export function ActionDialog({ request, title, movedOn, obstacle, onClosed }: DialogProps): ReactNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const [forecast, setForecast] = useState<Answer<ActionForecast>>();
  const [sent, setSent] = useState(false);
  const [refusal, setRefusal] = useState<Problem>();
  useEffect(() => {
    const lifetime = new AbortController();
    dialog.current?.showModal();
    void post<ActionForecast>("/api/forecast", request, lifetime.signal).then(setForecast);
    return () => lifetime.abort();
  }, [request]);

  const failure = refusal ?? (forecast && "failure" in forecast ? forecast.failure : undefined);
  const sending = sent && !refusal;
  const confirmable = forecast !== undefined && !failure && !sent && !movedOn && obstacle === undefined;

  async function confirm(): Promise<void> {
    setSent(true);
    const answer = await post<ActionResult>("/api/actions", request);
    if ("failure" in answer) setRefusal(answer.failure);
    else dialog.current?.close(answer.value.message);
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby={id}
      // The answer must be seen, so the dialog stays until it has come.
      closedby={sending ? "none" : "closerequest"}
      onCancel={(event) => sending && event.preventDefault()}
      onClose={({ currentTarget }) => onClosed(currentTarget.returnValue || undefined)}
    >
      <h2 id={id}>
        {capitalised(request.action)} {title} {qualified(request.target)}
      </h2>
      <div className="dialog-body" role="group" aria-label="What it will do" aria-live="polite" tabIndex={0}>
        {!forecast && <Pending>Working out what this will do…</Pending>}
        {forecast && "value" in forecast && <Forecast {...forecast.value} />}
      </div>
      <div className="dialog-foot">
        {failure && <Refusal failure={failure} sent={sent} />}
        {!failure && !sent && (movedOn || obstacle) && (
          <Notice tone="warn" icon="alert" role="alert">
            <b>{obstacle ?? "It has moved on since you pressed the button."}</b>
            {!obstacle && <span className="detail">This forecast no longer holds. Close this, and look again.</span>}
          </Notice>
        )}
        <div className="buttons">
          {sending && <Pending>Sending…</Pending>}
          <button type="button" aria-disabled={sending} onClick={() => sending || dialog.current?.close()}>
            {failure || (movedOn && !sent) ? "Close" : "Cancel"}
          </button>
          <button
            type="button"
            className={DRASTIC.has(request.action) ? "primary drastic" : "primary"}
            aria-disabled={!confirmable}
            onClick={() => confirmable && void confirm()}
          >
            Confirm {request.action}
          </button>
        </div>
      </div>
    </dialog>
  );
}
