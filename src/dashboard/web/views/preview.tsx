import { type DragEvent, type ReactNode, useEffect, useRef, useState } from "react";
import type { Preview } from "../../protocol.ts";
import { type Answer, post } from "../data/request.ts";
import { useSession } from "../data/session.tsx";
import { FailedView, Placeholder, Title } from "../frame/states.tsx";
import { withQuery } from "../routes.ts";
import { Notice } from "../widgets/notice.tsx";
import { Section } from "../widgets/section.tsx";
import { Sentence } from "../widgets/sentence.tsx";
import { describeCheck, PreviewResult } from "./preview-result.tsx";

const MOST_MIB = 16;
const TOO_LARGE = { reason: "Refused", message: `The manifest is larger than ${MOST_MIB} MiB.` } as const;

/** A file goes to the server as its bytes, so that it is read just as `trimtab check` would read it. */
interface Submission {
  readonly manifest: Blob;
  readonly namespace: string;
}

/** Undefined until the answer to this very submission has come. */
function useAnswer(submission: Submission | undefined): Answer<Preview> | undefined {
  const [last, setLast] = useState<{ readonly to: Submission; readonly answer: Answer<Preview> }>();
  const tooLarge = submission && submission.manifest.size > MOST_MIB * 2 ** 20;
  useEffect(() => {
    if (!submission || tooLarge) return undefined;
    const { manifest, namespace } = submission;
    const path = withQuery("/api/preview", { namespace, file: manifest instanceof File ? manifest.name : undefined });
    const lifetime = new AbortController();
    void post<Preview>(path, manifest, lifetime.signal).then(
      (answer) => lifetime.signal.aborted || setLast({ to: submission, answer }),
    );
    return () => lifetime.abort();
  }, [submission, tooLarge]);
  if (tooLarge) return { failure: TOO_LARGE };
  return last?.to === submission ? last?.answer : undefined;
}

function selectLine(editor: HTMLTextAreaElement, line: number): void {
  const lines = editor.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  editor.scrollTop = (line - 1) * Number.parseFloat(getComputedStyle(editor).lineHeight) - editor.clientHeight / 2;
}

function Previewer({ defaultNamespace }: { readonly defaultNamespace?: string }): ReactNode {
  const editor = useRef<HTMLTextAreaElement>(null);
  const [text, setText] = useState("");
  const [file, setFile] = useState<File>();
  const [namespace, setNamespace] = useState("");
  const [dragging, setDragging] = useState(false);
  const [submission, setSubmission] = useState<Submission>();
  const answer = useAnswer(submission);

  const empty = !file && text.trim() === "";
  const send = (manifest: Blob): void =>
    setSubmission({ manifest, namespace: namespace.trim() || defaultNamespace || "" });
  const submit = (): void => (empty ? editor.current?.focus() : send(file ?? new Blob([text])));
  function choose(chosen: File | undefined): void {
    if (!chosen) return;
    setFile(chosen);
    send(chosen);
  }
  function onDrag(event: DragEvent): void {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setDragging(event.type === "dragover");
    if (event.type === "drop") choose(event.dataTransfer.files[0]);
  }

  return (
    <div className={dragging ? "preview dragging" : "preview"} onDragOver={onDrag} onDragLeave={onDrag} onDrop={onDrag}>
      <Section title="Manifest" note="YAML or JSON">
        <textarea
          ref={editor}
          aria-label="Manifest"
          placeholder={file ? `Previewing ${file.name}. Type or paste here to leave it.` : "Paste here, or drop a file"}
          spellCheck={false}
          autoCapitalize="none"
          wrap="off"
          value={text}
          onChange={({ target }) => {
            setText(target.value);
            // The result would otherwise pass for that of the new text.
            setSubmission(undefined);
            setFile(undefined);
          }}
          onKeyDown={({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && submit()}
        />
        {file && (
          <p>
            The preview is of the file <b>{file.name}</b>.
          </p>
        )}
        <div className="preview-controls">
          <label>
            Namespace
            <input
              value={namespace}
              placeholder={defaultNamespace}
              title="For objects that name none"
              spellCheck={false}
              autoCapitalize="none"
              onChange={({ target }) => {
                setNamespace(target.value);
                setSubmission(undefined);
              }}
              onKeyDown={({ key }) => key === "Enter" && submit()}
            />
          </label>
          <label className="button">
            Choose a file
            <input
              type="file"
              className="unseen"
              onChange={({ target }) => {
                choose(target.files?.[0]);
                // Or choosing the same file again, after an edit, would go unnoticed.
                target.value = "";
              }}
            />
          </label>
          <button type="button" className="primary" onClick={submit}>
            Preview
          </button>
        </div>
      </Section>
      <div>
        <p className="unseen" role="status">
          {answer && "value" in answer && describeCheck(answer.value.check)}
        </p>
        {!submission && (
          <Placeholder icon="box" heading="Nothing previewed yet" level="h2">
            <p>Give a manifest and press Preview, to see its problems and what it would do to the cluster's pods.</p>
          </Placeholder>
        )}
        {submission && !answer && <Placeholder icon="spinner" heading="Checking and planning…" level="h2" />}
        {answer && "failure" in answer && (
          <Notice tone="bad" icon="alert" role="alert">
            <b>There is no preview.</b>
            <span className="detail">
              <Sentence text={answer.failure.message} />
            </span>
          </Notice>
        )}
        {answer && "value" in answer && (
          <PreviewResult
            preview={answer.value}
            goToLine={file ? undefined : (line) => editor.current && selectLine(editor.current, line)}
          />
        )}
      </div>
    </div>
  );
}

export function PreviewView(): ReactNode {
  const { data, failure } = useSession();
  return (
    <>
      <Title text="Preview" />
      {/* Once it is shown it stays, so that no failure takes away what the user has typed. */}
      {failure && !data ? (
        <FailedView failure={failure} />
      ) : (
        <>
          <div>
            <h1>Preview</h1>
            <p className="muted">
              What <code>trimtab check</code> and <code>trimtab plan</code> say about a manifest. Nothing is applied.
            </p>
          </div>
          <Previewer defaultNamespace={data?.defaultNamespace} />
        </>
      )}
    </>
  );
}
