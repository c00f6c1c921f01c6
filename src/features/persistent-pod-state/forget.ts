/** Lets one pod go wherever it fits, by dropping its record. */
import { POD_STATES, STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import type { Client } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { type Address, controllerOf, isTerminating, keyOf } from "#kube/objects";
import { PODS } from "#kube/resource";
import { isActive, readySince, slimPod } from "#workload/pod/pod";
import { recordOf } from "./pins.ts";

export interface Forgotten {
  /** The PersistentPodStates that had a record, each with the node that it named. */
  readonly records: readonly { readonly state: string; readonly node?: string }[];
  /** The pod was waiting for a node with the record's pin on it, so it was deleted for its workload to make another. */
  readonly deleted: boolean;
}

type PodAddress = Address & { readonly name: string };

const MOST_TRIES = 5;

/** Deletes the pod if it is pinned and has no node. The guard keeps that from hitting one that has just got a node. */
async function releasePod(client: Client, address: PodAddress, dryRun: boolean): Promise<boolean> {
  for (let tries = 1; ; tries++) {
    const pod = await client.get(PODS, address);
    if (!pod?.metadata.annotations?.[STATE_ANNOTATION.injected] || pod.spec.nodeName || isTerminating(pod))
      return false;
    // Nothing would make it again.
    if (!controllerOf(pod)) return false;
    try {
      if (!dryRun) await client.delete(PODS, pod, undefined, true);
      return true;
    } catch (error) {
      if (!hasCode(error, 404, 409) || tries === MOST_TRIES) throw error;
    }
  }
}

/** The record goes first, or the pod's replacement would be pinned again. Running it twice finishes an interrupted run. */
export async function forget(client: Client, address: PodAddress, dryRun = false): Promise<Forgotten> {
  const { namespace, name } = address;
  const whole = await client.get(PODS, address);
  const pod = whole && slimPod(whole);
  const states = (await client.list(POD_STATES, { namespace })).filter((state) => recordOf(state, name));
  if (states.length > 0 && pod && isActive(pod) && readySince(pod) !== undefined)
    throw new Error(`pod ${name} is ready on ${pod.spec.nodeName}, and would be recorded there again at once`);
  for (const { metadata } of dryRun ? [] : states)
    await client.patch(
      POD_STATES,
      metadata,
      { metadata: { uid: metadata.uid }, status: { podStates: { [name]: null } } },
      { subresource: "status" },
    );
  const deleted = await releasePod(client, address, dryRun);
  if (states.length === 0 && !deleted) throw new Error(`no PersistentPodState has a record of pod ${keyOf(address)}`);
  return {
    records: states.map((state) => ({ state: state.metadata.name, node: recordOf(state, name)?.nodeName })),
    deleted,
  };
}
