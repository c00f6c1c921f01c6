import { EPHEMERAL_JOBS, type EphemeralJob, ephemeralJobKind } from "#api/ephemeral-job/schema";
import { PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import { ACCESS_REVIEWS } from "#runtime/admission/access-review";
import { type Controller, type Feature, forObject, on, underWay } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { byNamespace, type Index, itself, type View } from "#runtime/view";
import { type Pod, podSource } from "#workload/pod/pod";
import { TEMPLATE_CHECK_PERMISSION } from "#workload/templates/admission";
import { EPHEMERAL_JOB_WEBHOOKS } from "./admission.ts";
import { OLD_FINALIZER, planJob } from "./plan.ts";
import { containersOf, jobSource, mayRun, SUBRESOURCE } from "./targets.ts";

const openByNamespace: Index<EphemeralJob> = (job) =>
  job.status?.completionTime || !mayRun(job) ? [] : byNamespace(job);

function jobsFor(pod: Pod, view: View): string[] {
  return view
    .find(jobSource, openByNamespace, pod.metadata.namespace ?? "")
    .filter((job) => matches(job.spec?.selector, pod.metadata.labels) || containersOf(job, pod).length > 0)
    .flatMap(itself);
}

const controller: Controller = {
  name: "ephemeraljob-controller",
  for: on(jobSource),
  triggers: [on(podSource, jobsFor)],
  plan: forObject(jobSource, planJob),
};

export const ephemeralJob: Feature = {
  kinds: [ephemeralJobKind],
  controllers: [controller],
  webhooks: EPHEMERAL_JOB_WEBHOOKS,
  removal: {
    underWay: [underWay(jobSource, ({ status }) => (status?.phase === "Running" ? "is running" : undefined))],
    finalizers: [{ resource: EPHEMERAL_JOBS, name: OLD_FINALIZER }],
  },
  permissions: [
    allow(EPHEMERAL_JOBS, [...READ, "patch", "delete"]),
    allow(EPHEMERAL_JOBS, ["patch"], "status"),
    allow(PODS, READ),
    allow(PODS, ["patch"], SUBRESOURCE),
    allow(ACCESS_REVIEWS, ["create"]),
    TEMPLATE_CHECK_PERMISSION,
  ],
};
