import { NODE_IMAGES, type NodeImage } from "#api/images/node-image";
import { fileImage, imageName } from "#api/images/reference";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS, type ImagePullJob } from "#api/images/schema";
import { type WaitReason, waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { referenceTo } from "#workload/owners/controllers";
import type { Fact, Inspector } from "#workload/status/inspector";
import { AWAITING_NODE_AGENT, FIX_IMAGE } from "#workload/status/wait-reasons";
import { PULLING } from "./job.ts";
import { nodeImageSource } from "./sources.ts";

const PULL_FAILED = waitReason("PullFailed", FIX_IMAGE);

/** The tags on a node that have not arrived or, with a job, only that job's. */
function pullFacts({ metadata, spec, status }: NodeImage, job?: ImagePullJob): Fact[] {
  const only = job && fileImage(job.spec.image);
  return Object.entries(spec?.images ?? {}).flatMap(([key, { tags }]) =>
    tags.flatMap(({ tag, createdAt }): Fact[] => {
      const pull = status?.imageStatuses?.[key]?.tags.find((each) => each.tag === tag);
      if (pull?.phase === "Succeeded" || (only && (only.key !== key || only.tag !== tag))) return [];
      const [node, image] = [`node ${metadata.name}`, imageName({ key, tag })];
      const fact = (reason: WaitReason, message: string): Fact[] => [
        { reason, message, since: pull?.startTime ?? createdAt },
      ];
      if (!pull?.phase) return fact(AWAITING_NODE_AGENT, `the agent on ${node} has not taken up ${image}`);
      if (pull.phase === "Failed") return fact(PULL_FAILED, `${node} cannot pull ${image}: ${pull.message}`);
      return fact(PULLING, `${node} is at work on ${image}${pull.message ? `: ${pull.message}` : ""}`);
    }),
  );
}

function pullsOn(nodes: readonly string[], job: ImagePullJob, view: View): (Fact & { about: Subject })[] {
  return nodes
    .flatMap((name) => view.get(nodeImageSource, { name }) ?? [])
    .flatMap((object) => pullFacts(object, job).map((fact) => ({ ...fact, about: { resource: NODE_IMAGES, object } })));
}

const jobInspector: Inspector<ImagePullJob> = {
  resource: IMAGE_PULL_JOBS,
  behind: (job, { reason, subject = "" }, view) => (reason === PULLING ? pullsOn([subject], job, view) : []),
  facts(job, view) {
    const { failedNodes = [], message, completionTime: since } = job.status ?? {};
    // A node has one record for each image, so what began after this job's end is another job's.
    const details = pullsOn(failedNodes, job, view).filter(
      (fact) => !since || (fact.since ?? "") < since || (fact.reason === PULL_FAILED && fact.since === since),
    );
    // Fall back on the job's own summary, because the nodes' records expire.
    const summary = {
      reason: PULL_FAILED,
      message: `the pull failed on ${failedNodes.length} nodes: ${message}`,
      since,
    };
    return details.length > 0 || failedNodes.length === 0 ? details : [summary];
  },
};

export const imageInspectors: readonly Inspector[] = [
  { resource: NODE_IMAGES, perNode: true, facts: (node) => pullFacts(node) },
  jobInspector,
  { resource: IMAGE_LIST_PULL_JOBS, children: () => [referenceTo(IMAGE_PULL_JOBS)] },
];
