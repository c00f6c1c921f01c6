import { imageListPullJobKind, imagePullJobKind, nodeImageKind } from "#api/images/kind";
import { NODE_IMAGES } from "#api/images/node-image";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS, type ImagePullJob } from "#api/images/schema";
import { jsonEqual } from "#kube/json";
import { isTerminating, type KubeObject, keyOf } from "#kube/objects";
import { NODES, PODS, SECRETS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Controller, type Feature, forObject, on, ownerKeys, type Trigger, triggersOf } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { byOwnerUid, type Index, itself, type View } from "#runtime/view";
import { isActive, podSource } from "#workload/pod/pod";
import { type CachedNode, imagePullJobSource, nodeSource } from "#workload/sources";
import { JOB_FINALIZER, WEBHOOKS } from "./admission.ts";
import { planDispatch, TAG_TTL } from "./dispatch.ts";
import { planJob } from "./job.ts";
import { planListJob } from "./list-job.ts";
import { CREATION_DELAY, planNodeImage } from "./node.ts";
import { byNeededSecret, byReference, bySource, planCopy } from "./secrets.ts";
import { agentSecretSource, byJob, isRunning, listJobSource, nodeImageSource, SECRETS_NAMESPACE } from "./sources.ts";

const enabled: Controller["enabled"] = ({ gates }) => gates.ImagePullJobGate;

const byPodNamespace: Index<ImagePullJob> = (job) =>
  isRunning(job) && job.spec.podSelector ? [job.metadata.namespace ?? ""] : [];

function relabelledOrGoing(old: KubeObject, next: KubeObject): boolean {
  return isTerminating(old) !== isTerminating(next) || !jsonEqual(old.metadata.labels, next.metadata.labels);
}

function nodesOf(view: View, job: string): string[] {
  return view.find(nodeImageSource, byJob, job).flatMap(itself);
}

const nodeImageController: Controller = {
  name: "nodeimage-controller",
  enabled: ({ gates }) => gates.KruiseDaemon,
  for: on(nodeImageSource),
  triggers: [
    on<CachedNode>(nodeSource, itself, {
      matters: (old, next) => old.readySince !== next.readySince || relabelledOrGoing(old, next),
    }),
    on(imagePullJobSource, ({ metadata }, view) => nodesOf(view, keyOf(metadata)), {
      matters: (old, next) => isRunning(old) !== isRunning(next) || isTerminating(next),
    }),
    on(agentSecretSource, (_, view) => view.all(nodeImageSource).flatMap(itself), {
      matters: (old, next) => !jsonEqual(byReference(old), byReference(next)),
      onDemand: true,
    }),
  ],
  plan: planNodeImage,
};

const jobController: Controller = {
  name: "imagepulljob-controller",
  enabled,
  for: on(imagePullJobSource),
  triggers: [
    on(nodeImageSource, byJob),
    on(nodeImageSource, (_, view) => view.all(imagePullJobSource).filter(isRunning).flatMap(itself), {
      matters: (old, next) =>
        relabelledOrGoing(old, next) ||
        Object.keys(next.spec?.images ?? {}).length < Object.keys(old.spec?.images ?? {}).length,
    }),
    on(
      podSource,
      ({ metadata }, view) =>
        view
          .find(imagePullJobSource, byPodNamespace, metadata.namespace ?? "")
          .filter(({ spec }) => matches(spec.podSelector, metadata.labels))
          .flatMap(itself),
      {
        matters: (old, next) =>
          old.spec.nodeName !== next.spec.nodeName || isActive(old) !== isActive(next) || relabelledOrGoing(old, next),
      },
    ),
    on(agentSecretSource, byReference),
    on(listJobSource, ({ metadata }, view) => view.find(imagePullJobSource, byOwnerUid, metadata.uid).flatMap(itself), {
      matters: (old, next) => old.status?.completionTime !== next.status?.completionTime,
    }),
  ],
  plan: forObject(imagePullJobSource, planJob),
};

const [forJobs, ...dispatchTriggers] = triggersOf(jobController).map(
  (trigger): Trigger => ({
    ...trigger,
    keys: (object, view) => (trigger.keys(object, view).length > 0 ? ["nodes"] : []),
  }),
);

/** It has one key for all jobs, and wakes whenever any of them does. */
const dispatchController: Controller = {
  name: "imagepulljob-dispatch-controller",
  enabled,
  for: forJobs,
  triggers: dispatchTriggers,
  plan: (_, context) => planDispatch(context),
};

const secretController: Controller = {
  name: "imagepulljob-secret-controller",
  enabled,
  triggers: [
    on(imagePullJobSource, byNeededSecret, { matters: (old, next) => isRunning(old) !== isRunning(next) }),
    on(agentSecretSource, bySource),
  ],
  plan: planCopy,
};

const listJobController: Controller = {
  name: "imagelistpulljob-controller",
  enabled,
  for: on(listJobSource),
  triggers: [on(imagePullJobSource, (job) => ownerKeys(IMAGE_LIST_PULL_JOBS, job))],
  plan: forObject(listJobSource, planListJob),
};

export const images: Feature = {
  kinds: [nodeImageKind, imagePullJobKind, imageListPullJobKind],
  controllers: [nodeImageController, jobController, dispatchController, secretController, listJobController],
  webhooks: WEBHOOKS,
  flags: [CREATION_DELAY, TAG_TTL, SECRETS_NAMESPACE],
  optionalGates: ["PreDownloadImageForInPlaceUpdate"],
  removal: { finalizers: [{ resource: IMAGE_PULL_JOBS, name: JOB_FINALIZER }] },
  // The right to write copies is in a Role of the agents' namespace.
  permissions: [
    ...[NODE_IMAGES, IMAGE_PULL_JOBS, IMAGE_LIST_PULL_JOBS].flatMap((resource) => [
      allow(resource, MANAGE),
      allow(resource, ["patch"], "status"),
    ]),
    allow(IMAGE_LIST_PULL_JOBS, ["update"], "finalizers"),
    allow(SECRETS, ["get"]),
    allow(NODES, READ),
    allow(PODS, READ),
  ],
};
