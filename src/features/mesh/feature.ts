import { TRAFFIC_POLICIES, trafficPolicyKind } from "#api/mesh/traffic-policy";
import { trafficPolicyProblems, virtualAppProblems } from "#api/mesh/validate";
import { VIRTUAL_APPS, type VirtualApp, virtualAppKind } from "#api/mesh/virtual-app";
import type { KubeObject } from "#kube/objects";
import type { Problem } from "#kube/problem";
import { CONFIG_MAPS, NAMESPACES, PODS, ROLE_BINDINGS, ROLES } from "#kube/resource";
import { selectorsOverlap } from "#kube/selector";
import { webhooksOf } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { type Feature, forObject, labelsChanged, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { byNamespace, itself, type View } from "#runtime/view";
import { REPLICATED_SOURCES } from "#workload/owners/controllers";
import { podSource } from "#workload/pod/pod";
import { namespaceSource } from "#workload/sources";
import { PROXY_IMAGE } from "./inject.ts";
import { appSource, belongsTo, bindingSource, mailboxSource, policySource, roleSource } from "./members.ts";
import { planVirtualApp } from "./plan.ts";

function appsBeside({ metadata }: KubeObject, view: View): readonly VirtualApp[] {
  return view.find(appSource, byNamespace, metadata.namespace ?? "");
}

function warningsFor(app: VirtualApp, { view, gates, flags }: Context): Problem[] {
  const competitors = appsBeside(app, view).filter(
    ({ metadata, spec }) =>
      metadata.name !== app.metadata.name && spec && selectorsOverlap(spec.selector, app.spec.selector),
  );
  return [
    ...(gates.PodWebhook ? [] : ["no pod gets a proxy: the PodWebhook gate is off"]),
    ...(flags[PROXY_IMAGE.name] ? [] : [`its pods will be refused: the manager has no --${PROXY_IMAGE.name}`]),
    ...competitors.map(({ metadata }) => `a pod that VirtualApp ${metadata.name} selects too will be refused`),
  ].map((message) => ({ field: "spec.selector", message }));
}

const onDemand = { onDemand: true };

export const mesh: Feature = {
  kinds: [virtualAppKind, trafficPolicyKind],
  controllers: [
    {
      name: "virtualapp-controller",
      for: on(appSource),
      triggers: [
        on(podSource, (pod, view) =>
          appsBeside(pod, view).flatMap((app) => (app.spec && belongsTo(app, pod) ? itself(app) : [])),
        ),
        on(policySource, (policy, view) => appsBeside(policy, view).flatMap(itself), onDemand),
        on(namespaceSource, (_, view) => view.all(appSource).flatMap(itself), {
          ...onDemand,
          matters: labelsChanged,
        }),
        on(mailboxSource, (mailbox) => ownerKeys(VIRTUAL_APPS, mailbox), onDemand),
        on(roleSource, (role) => ownerKeys(VIRTUAL_APPS, role), onDemand),
        on(bindingSource, (binding) => ownerKeys(VIRTUAL_APPS, binding), onDemand),
      ],
      plan: forObject(appSource, planVirtualApp),
    },
  ],
  webhooks: [
    ...webhooksOf(virtualAppKind, {
      validate: ({ object, old }, context) => ({
        problems: virtualAppProblems(object, old),
        warnings: warningsFor(object, context),
      }),
    }),
    ...webhooksOf(trafficPolicyKind, { validate: ({ object }) => ({ problems: trafficPolicyProblems(object.spec) }) }),
  ],
  flags: [PROXY_IMAGE],
  permissions: [
    ...[VIRTUAL_APPS, TRAFFIC_POLICIES, NAMESPACES].map((resource) => allow(resource, READ)),
    allow(VIRTUAL_APPS, ["patch"], "status"),
    allow(VIRTUAL_APPS, ["update"], "finalizers"),
    allow(PODS, [...READ, "delete"]),
    ...REPLICATED_SOURCES.map(({ resource }) => allow(resource, ["get"])),
    { apiGroups: ["*"], resources: ["*/scale"], verbs: ["get"] },
    // RBAC lets the manager grant the proxies only rights that it has itself.
    ...[CONFIG_MAPS, ROLES, ROLE_BINDINGS].map((resource) => allow(resource, [...READ, "create", "patch"])),
  ],
  removal: {
    underWay: [
      underWay(appSource, ({ spec }) =>
        spec?.subsets?.length ? "has subsets, whose new pods would get no proxy and write everywhere" : undefined,
      ),
    ],
  },
};
