/** What admission says about every kind, on top of the kind's own rules. */

import { LABEL } from "#api/keys";
import type { Kind } from "#api/kind";
import { METADATA_LIST } from "#kube/client/client";
import { jsonEqual } from "#kube/json";
import { isSubdomain, isTerminating, type KubeObject, type List } from "#kube/objects";
import { describeProblem, type Problem } from "#kube/problem";
import { pathOf, type Resource } from "#kube/resource";
import { type AdmissionRequest, refuse, type Verdict, type Webhook } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import type { Feature } from "#runtime/feature";
import { askOne, type View } from "#runtime/view";
import { livenessGateWarnings } from "#workload/safety/liveness";
import { misspeltKind, misspeltName, referenceIn, referredKind } from "#workload/safety/references";
import { nearMisses, PROTECTABLE } from "#workload/safety/settings";
import { privilegeFindings } from "./privileged.ts";

const MOST_NAMES = "500";
const MOST_WARNINGS = 20;

/** Only a new reference is looked up, so that later writes cost no request. A read that fails gives no warning. */
function referenceWarnings({ object, oldObject, namespace }: AdmissionRequest, view: View): Problem[] {
  const reference = referenceIn(object);
  const referred = reference && referredKind(reference);
  if (!reference || !referred) return reference ? misspeltKind(reference) : [];
  if (jsonEqual(reference, referenceIn(oldObject))) return [];
  const { name } = reference;
  if (isSubdomain(name) && askOne(view, { method: "GET", path: pathOf(referred, { namespace, name }) }).code !== 404)
    return [];
  const path = pathOf(referred, { namespace });
  const { code, body } = askOne(view, { method: "GET", path, query: { limit: MOST_NAMES }, accept: METADATA_LIST });
  const names = code === 200 ? ((body as List<KubeObject>).items ?? []).map(({ metadata }) => metadata.name) : [];
  if (names.includes(name)) return [];
  return misspeltName(reference, (kind) => (kind === referred ? names : []), "the namespace");
}

function review(kind: Kind, own: Verdict, request: AdmissionRequest, context: Context): Verdict {
  const { object, oldObject } = request;
  if (!object || own.refusal) return own;
  const { problems, warnings = [] } = privilegeFindings(object, oldObject, context);
  if (problems.length > 0) return { refusal: refuse(kind, object.metadata.name, problems) };
  if (isTerminating(object)) return own;
  const suspicions = [
    ...nearMisses(kind.resource, object),
    ...livenessGateWarnings(object, context.gates),
    ...referenceWarnings(request, context.view),
    ...warnings,
  ];
  if (suspicions.length === 0) return own;
  return { ...own, warnings: [...(own.warnings ?? []), ...suspicions.slice(0, MOST_WARNINGS).map(describeProblem)] };
}

function writes({ rules }: Webhook, { group, plural }: Resource): boolean {
  return rules.some(
    ({ apiGroups, resources, operations }) =>
      apiGroups.includes(group) && resources.includes(plural) && operations.includes("CREATE"),
  );
}

/** Adds these rules to the last webhook of each of the feature's kinds, which sees the object as it will be stored. */
export function withSafetyRules(feature: Feature): Feature {
  const { kinds = [], webhooks = [] } = feature;
  const lastOf = new Map(kinds.map((kind) => [webhooks.findLast((each) => writes(each, kind.resource)), kind]));
  return {
    ...feature,
    webhooks: webhooks.map((webhook): Webhook => {
      const kind = lastOf.get(webhook);
      if (!kind) return webhook;
      return {
        ...webhook,
        review: (request, context) => review(kind, webhook.review(request, context), request, context),
      };
    }),
  };
}

const NATIVE = PROTECTABLE.filter(({ group }) => !group.endsWith("kruise.io"));

/** The API server sends only objects on which the label has none of the values that protect. It never refuses. */
function wrongValueWebhook(word: string, key: string, values: readonly string[]): Webhook {
  return {
    phase: "validating",
    name: `${word}.warning.trimtab.io`,
    path: `/warn-${word}`,
    failsOpen: true,
    rules: NATIVE.map(({ group, version, plural }) => ({
      apiGroups: [group],
      apiVersions: [version],
      resources: [plural],
      operations: ["CREATE", "UPDATE"],
    })),
    objectSelector: {
      matchExpressions: [
        { key, operator: "Exists" },
        { key, operator: "NotIn", values: [...values, "false"] },
      ],
    },
    review({ resource, object }) {
      const kind = NATIVE.find(({ group, plural }) => group === resource.group && plural === resource.resource);
      return { warnings: kind && nearMisses(kind, object).map(describeProblem) };
    },
  };
}

export const WRONG_VALUE_WEBHOOKS: readonly Webhook[] = [
  wrongValueWebhook("delete-protection", LABEL.deleteProtection, ["Always", "Cascading"]),
  wrongValueWebhook("disable-cascading-deletion", LABEL.disableCascadingDeletion, ["true"]),
];
