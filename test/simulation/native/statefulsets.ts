/** Kubernetes' StatefulSet controller, as far as a release depends on it. */
import { jsonEqual } from "#kube/json";
import { PODS, STATEFUL_SETS } from "#kube/resource";
import { isActive, isReady } from "../scenarios/pods.ts";
import { claim, createPod, HASH, keepHistory, runController } from "./controller.ts";

const ordinalOf = ({ metadata }) => Number(metadata.name.split("-").at(-1));
const revisionOf = (pod) => pod.metadata.labels[HASH];

async function movePods(client, set, pods, current, update) {
  const { replicas, podManagementPolicy, updateStrategy } = set.spec;
  const ordered = podManagementPolicy !== "Parallel";
  const partition = updateStrategy.rollingUpdate?.partition ?? 0;
  const wanted = Array.from({ length: replicas }, (_, i) => pods.find((pod) => ordinalOf(pod) === i));
  for (const [i, pod] of wanted.entries()) {
    const { metadata, data } = i < partition ? current : update;
    const own = { name: `${set.metadata.name}-${i}`, labels: { [HASH]: metadata.name } };
    if (!pod) await createPod(client, STATEFUL_SETS, set, data.spec.template, own);
    else if (pod.status.phase === "Failed") await client.delete(PODS, pod);
    if (ordered && !isReady(pod)) return;
  }
  for (const pod of pods.filter((each) => ordinalOf(each) >= replicas).sort((a, b) => ordinalOf(b) - ordinalOf(a))) {
    if (!pod.metadata.deletionTimestamp) await client.delete(PODS, pod);
    if (ordered) return;
  }
  for (const pod of wanted.slice(partition).reverse()) {
    if (isActive(pod) && revisionOf(pod) !== update.metadata.name) return client.delete(PODS, pod);
    if (!isReady(pod)) return;
  }
}

async function sync(world, client, set) {
  const { metadata, spec, status: old = {} } = set;
  const inUse = [old.currentRevision, ...claim(world, STATEFUL_SETS, set, PODS).map(revisionOf)];
  const { update, stored } = await keepHistory(world, client, STATEFUL_SETS, set, inUse);
  const current = stored.find((each) => each.metadata.name === old.currentRevision) ?? update;
  try {
    await movePods(client, set, claim(world, STATEFUL_SETS, set, PODS), current, update);
  } finally {
    const pods = claim(world, STATEFUL_SETS, set, PODS);
    const updated = pods.filter((pod) => isActive(pod) && revisionOf(pod) === update.metadata.name);
    const complete = pods.length === spec.replicas && updated.filter(isReady).length === spec.replicas;
    const status = {
      observedGeneration: metadata.generation,
      replicas: pods.length,
      updatedReplicas: updated.length,
      currentRevision: (complete ? update : current).metadata.name,
      updateRevision: update.metadata.name,
    };
    if (!jsonEqual(status, old))
      await client.patch(
        STATEFUL_SETS,
        metadata,
        { metadata: { uid: metadata.uid }, status },
        { subresource: "status" },
      );
  }
}

export function runStatefulSets(world) {
  const client = world.as("statefulset-controller");
  runController(world, STATEFUL_SETS, PODS, (set) => sync(world, client, set));
}
