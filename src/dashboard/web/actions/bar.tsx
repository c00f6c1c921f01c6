import { type ReactNode, useId, useState } from "react";
import type { ActionName, ActionRequest, OfferedAction, Row } from "../../protocol.ts";
import { Icon } from "../widgets/icon.tsx";
import { Notice } from "../widgets/notice.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { capitalised } from "../widgets/words.ts";
import { ActionDialog } from "./dialog.tsx";

const OLD_DATA = "This page's data is old. Actions return with the connection.";

interface ButtonProps {
  readonly name: ActionName;
  /** Why it cannot be taken. */
  readonly obstacle?: string;
  readonly press: () => void;
}

/** A disabled one can still be focused and tapped, which is how keyboard and touch users get its reason. */
function ActionButton({ name, obstacle, press }: ButtonProps): ReactNode {
  const id = useId();
  const [explaining, setExplaining] = useState(false);
  const [show, hide] = [(): void => setExplaining(true), (): void => setExplaining(false)];
  return (
    <span onMouseEnter={show} onMouseLeave={hide}>
      <button
        type="button"
        className={name === "approve" ? "primary" : undefined}
        aria-disabled={obstacle !== undefined}
        aria-describedby={obstacle === undefined ? undefined : id}
        onClick={obstacle === undefined ? press : show}
        onFocus={() => setExplaining(obstacle !== undefined)}
        onBlur={hide}
        onKeyDown={({ key }) => key === "Escape" && hide()}
      >
        {capitalised(name)}
      </button>
      {obstacle !== undefined && (
        <span id={id} className="reason" role="tooltip" hidden={!explaining}>
          <Sentence text={obstacle} />
        </span>
      )}
    </span>
  );
}

/** As on the server, the part after the dot matters to an undo alone. It may arrive a moment after the rest. */
function hasMovedOn(request: ActionRequest, seen: string): boolean {
  const [then, now] = [request.seen, seen].map((each) => (request.action === "undo" ? each : each.split(".")[0]));
  return then !== now;
}

interface BarProps {
  readonly row: Row;
  readonly actions: readonly OfferedAction[];
  readonly seen: string;
  readonly old: boolean;
}

export function ActionBar({ row, actions, seen, old }: BarProps): ReactNode {
  // Fixed when the button is pressed: what is confirmed is what the user saw then.
  const [request, setRequest] = useState<ActionRequest>();
  const [result, setResult] = useState<string>();
  const { kind, namespace, name } = row;
  return (
    <>
      {actions.length > 0 && (
        <div className="actions" role="group" aria-label="Actions">
          {actions.map(({ name: action, disabled }) => (
            <ActionButton
              key={action}
              name={action}
              obstacle={old ? OLD_DATA : disabled?.message}
              press={() => {
                setResult(undefined);
                setRequest({ target: { kind, namespace, name }, action, seen });
              }}
            />
          ))}
        </div>
      )}
      <div className="result" role="status">
        {result && (
          <Notice tone="good" icon="check">
            <span>
              <Sentence text={result} />
            </span>
            <button type="button" className="quiet" aria-label="Dismiss" onClick={() => setResult(undefined)}>
              <Icon name="close" />
            </button>
          </Notice>
        )}
      </div>
      {request && (
        <ActionDialog
          request={request}
          title={row.title}
          movedOn={hasMovedOn(request, seen)}
          obstacle={old ? OLD_DATA : undefined}
          onClosed={(message) => {
            setRequest(undefined);
            setResult(message);
          }}
        />
      )}
    </>
  );
}
