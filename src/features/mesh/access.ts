/** The objects through which a VirtualApp's proxies get their table and answer. */
import { MESH_KEY, reportsName, routesName } from "#api/mesh/table";
import { VIRTUAL_APPS, type VirtualApp } from "#api/mesh/virtual-app";
import { compareText, jsonEqual } from "#kube/json";
import type { DraftMeta } from "#kube/objects";
import { CONFIG_MAPS, controllerReference, ROLES } from "#kube/resource";
import { type Action, type ActionType, actOn, create, patch } from "#runtime/actions";
import { allow, READ } from "#runtime/permissions";
import type { Source, View } from "#runtime/view";
import { bindingSource, type OperatorPod, roleSource } from "./members.ts";

const GRANT_ACCESS: ActionType = { what: "write", failed: "FailedToGrantAccess" };

export function ownedMetadata(app: VirtualApp, name: string): DraftMeta & { readonly name: string } {
  return {
    name,
    namespace: app.metadata.namespace,
    labels: { [MESH_KEY.app]: app.metadata.name },
    ownerReferences: [controllerReference(VIRTUAL_APPS, app)],
  };
}

/** Lets the pods' accounts, and no others, read the table and write reports. */
export function grantAccess(view: View, app: VirtualApp, pods: readonly OperatorPod[]): Action[] {
  const { name: appName, namespace } = app.metadata;
  const name = `ctrlmesh-${appName}`;
  function keep(source: Source, fields: Readonly<Record<string, unknown>>): Action[] {
    const stored = view.get(source, { namespace, name });
    if (stored && jsonEqual(stored, { ...stored, ...fields })) return [];
    const { resource } = source;
    const cleared = Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, value ?? null]));
    const write = stored
      ? patch(resource, stored, cleared)
      : create(resource, { metadata: ownedMetadata(app, name), ...fields });
    return [actOn(GRANT_ACCESS, "the proxies need their routes", write)];
  }
  const rules = [
    { ...allow(CONFIG_MAPS, READ), resourceNames: [routesName(appName)] },
    { ...allow(CONFIG_MAPS, ["patch"]), resourceNames: [reportsName(appName)] },
  ];
  const role = keep(roleSource, { rules });
  // The server checks a binding against its role, so that comes first.
  if (role.length > 0) return role;
  const accounts = new Set(pods.flatMap(({ pod }) => pod.metadata.annotations?.[MESH_KEY.account] ?? []));
  const subjects = [...accounts]
    .sort(compareText)
    .map((account) => ({ kind: "ServiceAccount", name: account, namespace }));
  return keep(bindingSource, {
    roleRef: { apiGroup: ROLES.group, kind: ROLES.kind, name },
    subjects: subjects.length > 0 ? subjects : undefined,
  });
}
