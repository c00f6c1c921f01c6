/** What the everyday verbs share on a command line: naming workloads, `--dry-run` and `-o`. */
import { type Command, Option } from "commander";
import { stringify } from "yaml";
import type { Change } from "#features/rollout/commands";
import type { DryRun } from "#kube/client/change";
import { accepted, METADATA_ONLY } from "#kube/client/client";
import { messageOf } from "#kube/errors";
import { type IntOrPercent, parseInt32 } from "#kube/int-or-percent";
import { groupBy } from "#kube/lists";
import { pathOf } from "#kube/resource";
import { systemClock } from "#kube/time";
import { parsed } from "#manager/process/flags";
import { resourceOf, VERB_KINDS } from "#verbs/kinds";
import type { Session } from "#verbs/poll";
import { listServed, type Target, wordFor } from "#verbs/target";
import { type Cluster, existingTarget, kindsCalled, parseTarget } from "./cluster.ts";
import type { Invocation } from "./invocation.ts";
import { printable } from "./render/printable.ts";

export interface Selecting {
  readonly selector?: string;
  readonly all?: boolean;
}

export interface Writing {
  readonly dryRun?: DryRun | true;
}

export interface Printing {
  readonly output?: "text" | "json" | "yaml" | "name";
}

/**
 * kubectl's `--flag=value` for a flag that may also stand alone. An optional argument would not do, since it takes the
 * next word: `--dry-run cloneset/web`.
 */
export function spelled(flag: string, description: string, values: Readonly<Record<string, unknown>>): Option {
  return new Option(flag, description).implies(values);
}

export const podsOrPercent = parsed<IntOrPercent>(
  (text) => (/^[1-9]\d{0,8}%?$/.test(text) ? (parseInt32(text) ?? text) : undefined),
  "a number of pods above 0, or a percentage",
);

export function withDryRun(command: Command): Command {
  return command
    .option("--dry-run", "say what would change, and send no write")
    .addOption(spelled("--dry-run=client", "the same", { dryRun: "client" }))
    .addOption(spelled("--dry-run=server", "have the server judge the write, and store nothing", { dryRun: "server" }))
    .addOption(spelled("--dry-run=none", "write", {}).hideHelp());
}

export function withFormats(command: Command, formats: readonly string[] = ["json", "yaml", "name"]): Command {
  return command.addOption(
    new Option("-o, --output <format>", "output format").choices(["text", ...formats]).default("text"),
  );
}

export function withSelector(command: Command): Command {
  return command.option("-l, --selector <labels>", "in place of names: the workloads of KIND with these labels");
}

export function say({ out }: Invocation, line: string): void {
  out.write(`${printable(line)}\n`);
}

export function tell({ err }: Invocation, line: string): void {
  err.write(`${printable(line)}\n`);
}

export function sessionOf(cluster: Cluster, { dryRun }: Writing, progress: (line: string) => void): Session {
  const { client, namespace, signal } = cluster;
  return { client, namespace, signal, progress, clock: systemClock, dryRun: dryRun === true ? "client" : dryRun };
}

export function printData({ out }: Invocation, format: Printing["output"], data: object): void {
  // kubectl reads YAML 1.1, in which a bare `on` or `no` is no text.
  const yaml = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  out.write(format === "json" ? `${JSON.stringify(data, null, 2)}\n` : stringify(data, yaml));
}

export function dryRunNote({ dryRun }: Session): string {
  return dryRun ? ` (${dryRun === "server" ? "server " : ""}dry run: nothing was changed)` : "";
}

/** Prints each change as it comes. Several in YAML are documents of one stream. */
export function changePrinter(
  invocation: Invocation,
  session: Session,
  { output }: Printing,
): (change: Change) => void {
  let printed = 0;
  return ({ resource, object, warnings, message, changed }) => {
    for (const warning of warnings) tell(invocation, `warning: ${warning}`);
    if (output === "name")
      return say(invocation, `${resource.kind.toLowerCase()}.${resource.group}/${object.metadata.name}`);
    if (output !== "json" && output !== "yaml") return say(invocation, message + (changed ? dryRunNote(session) : ""));
    if (output === "yaml" && printed++ > 0) say(invocation, "---");
    printData(invocation, output, { ...object, metadata: { ...object.metadata, managedFields: undefined } });
  };
}

export function isWorkloadKind(word: string): boolean {
  return kindsCalled(word, VERB_KINDS).length > 0;
}

/** `KIND/NAME…` or `KIND NAME…`, as one `KIND/NAME` for each. */
export function workloadWords(words: readonly string[]): string[] {
  const [first = "", ...rest] = words;
  const bare = !first.includes("/") && rest.length > 0 && rest.every((word) => !word.includes("/"));
  return [...new Set(bare ? rest.map((name) => `${first}/${name}`) : words)];
}

/** With `-l` or `--all`, the words name a kind, and the server supplies the names. */
export async function selectedWords(
  cluster: Cluster,
  words: readonly string[],
  { selector, all }: Selecting,
): Promise<string[]> {
  if (selector === undefined && !all) return workloadWords(words);
  const [written = "", ...more] = words;
  const types = more.length > 0 ? [] : kindsCalled(written, VERB_KINDS);
  if (types.length === 0)
    throw new Error(`with ${all ? "--all" : "-l"}, name one kind and no object, such as cloneset`);
  // As an unset variable in a script gives it, it would select everything.
  if (selector?.trim() === "") throw new Error("-l needs a selector, such as app=web");
  const found: Target[] = [];
  for (const type of types)
    for (const { metadata } of await listServed(cluster, resourceOf(type), selector))
      found.push({ type, name: metadata.name });
  if (found.length === 0)
    throw new Error(`no ${written} in namespace "${cluster.namespace}"${selector ? ` matches ${selector}` : ""}`);
  // Two with one name are left to `findTarget`.
  return groupBy(found, ({ name }) => name).map(([name, [first, other]]) =>
    other ? `${written}/${name}` : wordFor(first),
  );
}

/** Where an Advanced and a native workload share the name, a verb that reads takes ours, and one that writes asks. */
export async function findTarget(cluster: Cluster, word: string, purpose: "read" | "write"): Promise<Target> {
  const asked = parseTarget([word], VERB_KINDS);
  const { target, namesakes, name } = asked;
  if (purpose === "read" || namesakes.length === 0) return { type: await existingTarget(cluster, asked), name };
  const existing: Target[] = [];
  for (const type of [target, ...namesakes]) {
    const path = pathOf(resourceOf(type), { namespace: cluster.namespace, name });
    const response = await cluster.client.send({ method: "GET", path, accept: METADATA_ONLY });
    // A kind that the user may not even read is not the one that they mean to write.
    if (response.code !== 404 && response.code !== 403 && accepted(response)) existing.push({ type, name });
  }
  if (existing.length > 1)
    throw new Error(
      `both an ${target.title} and a native one are named ${name}; say ${existing.map(wordFor).join(" or ")}`,
    );
  return existing[0] ?? { type: target, name };
}

/** A failure on one of several does not keep the others from their turn. */
export async function runOnEach(
  invocation: Invocation,
  words: readonly string[],
  run: (word: string) => Promise<void>,
): Promise<void> {
  for (const word of words) {
    try {
      await run(word);
    } catch (error) {
      if (words.length === 1 || invocation.signal.aborted) throw error;
      tell(invocation, `error: ${word}: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
}
