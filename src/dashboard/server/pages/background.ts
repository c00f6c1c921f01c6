/** The parts of an object's page that no watch holds. */
import { stringify } from "yaml";
import { type HistoryEntry, history } from "#features/rollout/commands";
import { lenderOf } from "#inspect/cluster/cluster-copy";
import { type Listed, releasedBy, releaserOf } from "#inspect/status/rows";
import { why } from "#inspect/why/why";
import type { Client } from "#kube/client/client";
import { compareText } from "#kube/json";
import type { Event, KubeObject, PodTemplate } from "#kube/objects";
import { EVENTS, sameResource } from "#kube/resource";
import { resourceOf, VERB_KINDS } from "#verbs/kinds";
import { workloadHistory } from "#verbs/revisions";
import { withoutUnset } from "#workload/templates/canonical-form";
import type { Background, Part, Target } from "../../protocol.ts";
import { part } from "../failure.ts";
import type { Watches } from "../watches.ts";
import { withoutCredentials, withoutLiterals } from "./literals.ts";
import { findListed } from "./object.ts";

const MOST_EVENTS = 50;

type Value<Key extends keyof Background> = Background[Key] extends Part<infer T> ? T : never;

async function revisionsOf(client: Client, { kind, resource, object }: Listed): Promise<HistoryEntry[]> {
  const { namespace = "", name } = object.metadata;
  if (kind.word === "rollout") return history({ client, namespace }, name);
  const type = VERB_KINDS.find((each) => sameResource(resourceOf(each), resource));
  return type ? workloadHistory({ client, namespace }, { type, name }) : [];
}

function historyLines(entries: readonly HistoryEntry[]): Value<"history"> {
  return entries.toReversed().map(({ number, label, created, template, current, stable, cause }) => ({
    ...{ number, hash: label, created, current, stable },
    cause: cause && withoutCredentials(cause),
    images: template.spec.containers.map(({ image = "" }) => image),
  }));
}

function templatesOf(entries: readonly HistoryEntry[], workload: KubeObject | undefined): Value<"templates"> {
  const present = entries.findLast(({ current }) => current);
  // A template that a release holds back has no revision yet.
  const template = present?.template ?? (workload as { spec?: { template?: PodTemplate } } | undefined)?.spec?.template;
  const from = entries.find(({ stable, current }) => stable && !current) ?? entries.findLast(({ current }) => !current);
  if (!from || !template?.spec) return null;
  const yaml = (each: PodTemplate): string =>
    stringify(withoutLiterals(withoutUnset(each, "template")), {
      sortMapEntries: true,
      aliasDuplicateObjects: false,
      lineWidth: 0,
    });
  return {
    from: { title: `Revision ${from.number}${from.stable ? ", stable" : ""}`, yaml: yaml(from.template) },
    to: { title: present ? `Revision ${present.number}, current` : "The present template", yaml: yaml(template) },
  };
}

async function eventsOf(client: Client, objects: readonly KubeObject[]): Promise<Value<"events">> {
  const lists = objects.map(({ metadata: { namespace = "default", uid } }) =>
    client.list(EVENTS, { namespace, fieldSelector: `involvedObject.uid=${uid}` }),
  );
  const lineOf = ({
    metadata,
    involvedObject,
    type = "Normal",
    reason = "",
    message = "",
    count,
    ...event
  }: Event): Value<"events">[number] => ({
    time: event.series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? metadata.creationTimestamp,
    object: `${involvedObject.kind} ${involvedObject.name}`,
    ...{ type, reason, message, count: event.series?.count ?? count ?? 1 },
  });
  return (await Promise.all(lists))
    .flat()
    .map(lineOf)
    .reverse()
    .sort((a, b) => compareText(b.time, a.time))
    .slice(0, MOST_EVENTS);
}

export async function background(watches: Watches, target: Target): Promise<Background> {
  const { client, cache, workers } = watches.connection;
  const { listed, workload, release } = await watches.decide((view) => {
    const found = findListed(target, view);
    return { listed: found, workload: releasedBy(found, view), release: releaserOf(found, view) };
  });
  const revisions = revisionsOf(client, listed);
  const explained = why(client, listed.resource, target, workers, lenderOf(cache));
  const [causes, past, templates, events] = await Promise.all([
    part(explained.then(({ causes, warnings }) => ({ causes, warnings }))),
    part(revisions.then(historyLines)),
    part(revisions.then((entries) => templatesOf(entries, (workload ?? listed).object))),
    part(
      eventsOf(
        client,
        [listed, workload, release].flatMap((each) => each?.object ?? []),
      ),
    ),
  ]);
  return { why: causes, history: past, templates, events };
}
