/** One pod of each workload kind, in an update that changes its image and resources, over a server that is played. */
import { ApiError } from "#kube/errors";
import { jsonCopy } from "#kube/json";
import { NODES, PODS, REVISIONS } from "#kube/resource";
import { runPod } from "#sandbox/nodes/kubelet";
import { slimPod } from "#workload/pod/pod";
import { hashRevision, revisionData } from "#workload/revisions/revisions";
import { strategicMerge } from "#workload/templates/strategic-merge";
import { daemonSet, IN_PLACE_GATE, statefulSet } from "../kinds/advanced.ts";
import { cloneSet } from "../kinds/cloneset.ts";
import { nodesUpTo, ownedBy } from "./passes.ts";
import { contextOf, meta, NOW, viewOf } from "./plans.ts";
import { PLANS } from "./set-plans.ts";

const MANIFESTS = {
  CloneSet: (podUpdatePolicy, rest) => cloneSet({ replicas: 1, rolling: { podUpdatePolicy }, ...rest }),
  StatefulSet: (podUpdatePolicy, rest) => statefulSet({ replicas: 1, rolling: { podUpdatePolicy }, ...rest }),
  DaemonSet: (rollingUpdateType, rest) => daemonSet({ rolling: { rollingUpdateType }, ...rest }),
};

const PASSES = { code: 200, body: {} };

export class ResizeRun {
  now = NOW;
  /** The server's answers to a resize as a dry run and for real. */
  dryRun = PASSES;
  real = PASSES;
  /** Its answer to a new image, either way. */
  image = PASSES;
  dryRuns = 0;
  /** The pod after each write. */
  states = [];
  /** Why the pod was deleted or marked for that. */
  recreated = undefined;
  #failures = [];
  #revisions = [];

  /** `admitted` is what admission added to the pod's spec, and `nodeCpu` the size that the one node reports. */
  constructor(kind, policy, { resources, admitted = {}, minor = 34, nodeCpu = "64", container, ...spec }) {
    const [plan, manifest] = [PLANS[kind], MANIFESTS[kind]];
    Object.assign(this, { plan, server: { minor, podResize: minor >= 32 } });
    this.nodes = nodesUpTo(1, { 0: { status: { allocatable: { pods: "9", cpu: nodeCpu, memory: "256Gi" } } } });
    this.manifest = (image, amounts) =>
      manifest(policy, {
        container: { image, resources: amounts, ...container },
        pod: { readinessGates: [IN_PLACE_GATE] },
        ...spec,
      });
    const hash = this.deploy("web:v1", resources);
    const { template } = this.set.spec;
    const labels = {
      ...template.metadata.labels,
      "controller-revision-hash": hash,
      "pod-template-hash": hash,
      "statefulset.kubernetes.io/pod-name": "web-0",
      ...(kind !== "DaemonSet" && { "lifecycle.apps.kruise.io/state": "Normal" }),
    };
    this.pod = {
      metadata: meta("web-0", { labels, ownerReferences: ownedBy(this.set) }),
      spec: strategicMerge({ spec: { ...template.spec, nodeName: "n0" } }, { spec: admitted }).spec,
      status: { conditions: [{ type: "InPlaceUpdateReady", status: "True" }] },
    };
    this.#kubelet({ minor, podResize: true });
  }

  deploy(image, resources) {
    this.set = { ...this.manifest(image, resources), metadata: meta("web") };
    const data = revisionData(this.set.spec.template);
    const name = `web-${hashRevision(data, 0)}`;
    const revision = (this.#revisions.at(-1)?.revision ?? 0) + 1;
    const metadata = meta(name, { labels: { app: "web" }, ownerReferences: ownedBy(this.set) });
    this.#revisions = [...this.#revisions.filter((each) => each.metadata.name !== name), { metadata, revision, data }];
    return hashRevision(data, 0);
  }

  #kubelet(server = { ...this.server, podResize: true }) {
    this.pod = jsonCopy({ ...this.pod, status: runPod(this.pod, { now: this.now, server, podIP: "10.0.0.1" }).status });
  }

  #perform({ type, what, subject, reason, writes }) {
    for (const { verb, patch, subresource } of writes) {
      if (verb === "delete" || patch.metadata?.labels?.["apps.kruise.io/specified-delete"]) {
        this.recreated = reason;
        return [];
      }
      const resizes = subresource === "resize" || patch.spec?.containers.some(({ resources }) => resources);
      const { code, body } = resizes ? this.real : patch.spec ? this.image : PASSES;
      if (code >= 300) return [{ type, what, subject, message: new ApiError(code, body).message, refused: true }];
      const generation = this.pod.metadata.generation + Number("spec" in patch);
      this.pod = strategicMerge(strategicMerge(this.pod, jsonCopy(patch)), { metadata: { generation } });
      this.states.push(this.pod);
    }
    return [];
  }

  /** Runs passes, a second apart, until one has nothing to do or the pod is to be recreated. Gives the last plan. */
  settle() {
    for (let pass = 0; pass < 20; pass++) {
      const contents = [
        [PODS, [slimPod(this.pod)]],
        [REVISIONS, this.#revisions],
        [NODES, this.nodes],
      ];
      const view = viewOf(contents, ({ body }) => {
        this.dryRuns++;
        return body.spec.containers[0].resources ? this.dryRun : this.image;
      });
      const { now, server } = this;
      const gates = "InPlaceWorkloadVerticalScaling=true";
      const plan = this.plan(this.set, contextOf({ view, now, server, gates, failures: this.#failures }));
      const actions = plan.actions.filter(({ subject }) => subject === "web-0");
      this.#failures = actions.flatMap((action) => this.#perform(action));
      if (actions.length === 0 || this.recreated) return plan;
      this.now += 1000;
      this.#kubelet();
    }
    throw new Error("the passes do not end");
  }

  /** What the pod's first container is given, and whether the pod is in service. */
  get outcome() {
    const [{ image, resources }] = this.pod.spec.containers;
    const ready = this.pod.status.conditions.find(({ type }) => type === "Ready").status === "True";
    return { image, cpu: resources.requests.cpu, ready };
  }
}
