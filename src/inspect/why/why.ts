/** The whole answer of `trimtab why`. With `-o json` this is the output. */
import { LABEL } from "../../api/keys.ts";
import { explainSidecars, type SidecarAccount } from "../../features/sidecarset/explain.ts";
import { isOverflow, matchOf, spreadsIn } from "../../features/workload-spread/membership.ts";
import type { Client } from "../../kube/client/client.ts";
import { keyOf } from "../../kube/meta.ts";
import { type Address, LEASES, PODS, type Resource, sameResource } from "../../kube/resource.ts";
import type { KubeObject, WholePod } from "../../kube/types.ts";
import type { Context } from "../../runtime/feature.ts";
import { controllersOf, referenceKey } from "../../workload/owners/controllers.ts";
import { type Pod, slimPod } from "../../workload/pod/pod.ts";
import { admit, requestFor } from "../cluster/admit.ts";
import { ClusterCopy } from "../cluster/cluster-copy.ts";
import { findInstallation, isHeld } from "../cluster/installation.ts";
import { type Cause, causeOf, nameOf } from "./cause.ts";
import { CauseFinder } from "./chain.ts";
import { refuserIn } from "./relations.ts";

export interface PodAccount {
  readonly sidecars: readonly SidecarAccount[];
  readonly subset?: string;
  /** Why a request to delete it would be refused now. */
  readonly undeletable?: Cause;
}

export interface Explanation {
  readonly object: string;
  readonly causes: readonly Cause[];
  readonly pod?: PodAccount;
  readonly warnings: readonly string[];
}

function subsetOf(pod: Pod, { view }: Context): string | undefined {
  const { namespace, labels } = pod.metadata;
  const united = labels?.[LABEL.subsetName];
  if (united) return `it is in subset ${united} of a UnitedDeployment, because its workload is that subset's`;
  const owners = controllersOf(view, pod).map((owner) => referenceKey(namespace, owner));
  const match = matchOf(pod);
  const spread = spreadsIn(view, namespace).find(({ metadata, spec }) =>
    match ? metadata.name === match.name : spec.targetRef && owners.includes(referenceKey(namespace, spec.targetRef)),
  );
  if (!spread)
    return match && `it is in subset ${match.subset} of WorkloadSpread ${match.name}, which has been deleted`;
  const of = `of WorkloadSpread ${spread.metadata.name}`;
  if (!match)
    return `it is in no subset ${of}: ${isOverflow(pod) ? "all were full at its creation" : "it is older, and fits none that has room"}`;
  const names = spread.spec.subsets.map(({ name }) => name);
  const earlier = names.slice(0, Math.max(names.indexOf(match.subset), 0));
  const why =
    earlier.length > 0 ? `at its creation ${earlier.join(", ")} had no room` : "that is the first, and had room";
  return `it is in subset ${match.subset} ${of}: ${pod.metadata.creationTimestamp < spread.metadata.creationTimestamp ? "it was running there already" : why}`;
}

async function accountOf(cluster: ClusterCopy, whole: WholePod): Promise<PodAccount> {
  const pod = slimPod(whole);
  const { refusal } = await admit(cluster, requestFor("DELETE", PODS, undefined, whole), true);
  const [guard] = await cluster.decide(({ view }) => refuserIn(view, pod.metadata.namespace, refusal));
  const because = guard ? await new CauseFinder(cluster).explain(guard) : [];
  const sidecars = await cluster.decide((context) => explainSidecars(pod, context));
  const unseen = "it selected the pod at creation, and you may not read it";
  return {
    // A set that is out of sight would pass for a deleted one.
    sidecars: cluster.hidden.has("SidecarSet") ? sidecars.map((each) => ({ ...each, why: unseen })) : sidecars,
    subset: await cluster.decide((context) => subsetOf(pod, context)),
    undeletable:
      refusal &&
      causeOf(
        { resource: PODS, object: pod },
        { reason: "Refused", message: `it cannot be deleted: ${refusal.message}` },
        because,
      ),
  };
}

export async function why(
  client: Client,
  resource: Resource,
  address: Address & { readonly name: string },
): Promise<Explanation> {
  const namespace = resource.namespaced ? address.namespace : undefined;
  const object = await client.get(resource as Resource<KubeObject>, address);
  if (!object)
    throw new Error(`${resource.kind} "${address.name}" not found${namespace ? ` in namespace "${namespace}"` : ""}`);
  const { settings, lease, warnings } = await findInstallation(client);
  const cluster = new ClusterCopy(client, settings, namespace ? [namespace] : undefined);
  cluster.isAbout(resource);
  cluster.learn(resource, object);
  const subject = { resource, object };
  const causes = await new CauseFinder(cluster).explain(subject);
  if (lease && !isHeld(lease, cluster.now)) {
    const message = `nobody holds the Lease ${keyOf(lease.metadata)}, so no controller runs`;
    causes.unshift(
      causeOf({ resource: LEASES, object: lease }, { reason: "NoManager", message, since: lease.spec?.renewTime }),
    );
  }
  const pod = sameResource(resource, PODS) ? await accountOf(cluster, object as WholePod) : undefined;
  return { object: nameOf(subject), causes, pod, warnings: [...warnings, ...cluster.warnings] };
}
