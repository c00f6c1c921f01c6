/** What a command's arguments complete to, where that depends on the cluster. */
import type { Command } from "commander";
import type { Kind } from "#api/kind";
import type { KubeObject } from "#kube/objects";
import { systemClock, withTimeout } from "#kube/time";
import { type Cluster, type ClusterOptions, kindsCalled, withCluster } from "./cluster.ts";
import type { Invocation } from "./invocation.ts";

/** A shell must not hang on a cluster that does not answer. */
const PATIENCE = 3000;

export interface Typing {
  /** The word to complete. */
  readonly typed: string;
  /** The arguments before it. */
  readonly earlier: readonly string[];
  readonly options: ClusterOptions;
}

type Suggest = (typing: Typing) => Promise<string[]>;
type Named = { readonly kind: Pick<Kind, "resource" | "shortNames"> };

const SUGGESTERS = new WeakMap<Command, Suggest>();

export function suggesting(command: Command, suggest: Suggest): Command {
  SUGGESTERS.set(command, suggest);
  return command;
}

export function suggesterOf(command: Command): Suggest | undefined {
  return SUGGESTERS.get(command);
}

/** With no cluster, or no permission, there is nothing to suggest. */
export function fromCluster(
  invocation: Invocation,
  { options }: Typing,
  read: (cluster: Cluster) => Promise<string[]>,
): Promise<string[]> {
  return withTimeout(systemClock, PATIENCE, invocation.signal, (signal) => {
    return withCluster(options, { ...invocation, signal }, read);
  }).catch(() => []);
}

/** Kinds, and after a kind the names of its objects. */
export function objectsOf(invocation: Invocation, known: readonly Named[]): Suggest {
  return async (typing) => {
    const [first = ""] = typing.earlier;
    const slash = typing.typed.indexOf("/");
    const written = slash < 0 ? first : typing.typed.slice(0, slash);
    const types = written.includes("/") ? [] : kindsCalled(written, known);
    if (types.length === 0) return [...new Set(known.map(({ kind }) => `${kind.resource.kind.toLowerCase()}/`))];
    return fromCluster(invocation, typing, async ({ client, namespace }) => {
      const lists = types.map(({ kind }) => client.list(kind.resource, { namespace }).catch((): KubeObject[] => []));
      const names = (await Promise.all(lists)).flat().map(({ metadata }) => metadata.name);
      return [...new Set(names)].map((name) => (slash < 0 ? name : `${written}/${name}`));
    });
  };
}
