/** A SidecarSet's rules and plan over plain objects. */
import { SIDECARSETS } from "#api/sidecarset/schema";
import { sidecarSetRules } from "#features/sidecarset/admission";
import { sidecarRule } from "#features/sidecarset/injection/pod-rule";
import { planSidecarSet } from "#features/sidecarset/plan";
import { jsonCopy } from "#kube/json";
import { describeProblem } from "#kube/problem";
import { NAMESPACES, PODS, REVISIONS } from "#kube/resource";
import { runPod } from "#sandbox/nodes/kubelet";
import { slimPod } from "#workload/pod/pod";
import { applyPatch } from "../../simulation/server/patches.ts";
import { contextOf, meta, NOW, viewOf } from "./plans.ts";

export const HOT = { upgradeStrategy: { upgradeType: "HotUpgrade", hotUpgradeEmptyImage: "empty:v1" } };

function setOf({ name = "log", sidecar, metadata, ...spec } = {}) {
  return {
    metadata: meta(name, { namespace: undefined, ...metadata }),
    spec: {
      selector: { matchLabels: { app: "web" } },
      containers: [{ name, image: `${name}:v1`, ...sidecar }],
      ...spec,
    },
  };
}

export class SidecarFixture {
  sets = [];
  revisions = [];
  pods = [];
  namespaces = [];
  /** Objects that only a live read finds, by the end of their path. */
  live = {};
  #version = 1;

  constructor(gates = "") {
    this.base = contextOf({ gates });
  }

  get context() {
    const answer = ({ method, path }) => {
      const name = path.split("/").slice(-2).join("/");
      const body = this.live[name] ?? this.pods.find(({ metadata }) => `pods/${metadata.name}` === name);
      return { code: body || method === "POST" ? 200 : 404, body: body ?? {} };
    };
    const contents = [
      [SIDECARSETS, this.sets],
      [REVISIONS, this.revisions],
      [NAMESPACES, this.namespaces],
      [PODS, this.pods.map((pod) => slimPod(pod))],
    ];
    return { ...this.base, view: viewOf(contents, answer) };
  }

  /** Admits a set and, unless there are problems, stores it with its revision. */
  apply(options) {
    const written = setOf(options);
    const old = this.sets.find(({ metadata }) => metadata.name === written.metadata.name);
    const object = jsonCopy(sidecarSetRules.defaults({ object: written, old }, this.context));
    const { problems, warnings = [] } = sidecarSetRules.validate({ object, old }, this.context);
    if (problems.length === 0) {
      object.metadata.resourceVersion = String(++this.#version);
      this.sets = [...this.sets.filter((set) => set !== old), object];
      const actions = planSidecarSet(object, this.context).actions ?? [];
      this.perform(actions.filter(({ what }) => what === "record revision"));
    }
    return {
      object,
      problems: problems.map(describeProblem).join("\n"),
      warnings: warnings.map(describeProblem).join("\n"),
    };
  }

  admit({ name = "web", labels, annotations, ...spec } = {}) {
    const object = {
      metadata: meta(name, { labels: { app: "web", ...labels }, annotations }),
      spec: { nodeName: "node-1", containers: [{ name: "app", image: "web:v1" }], ...spec },
    };
    return jsonCopy({ object, ...sidecarRule.review({ object, namespace: "shop" }, this.context) });
  }

  /** Creates running pods, named `web-0` and so on. */
  run(count, options = () => ({})) {
    for (let i = 0; i < count; i++)
      this.pods.push(this.admit({ name: `web-${this.pods.length}`, ...options(i) }).object);
    this.kubelet();
  }

  kubelet() {
    const input = { now: NOW, server: this.base.server, podIP: "198.18.0.1" };
    this.pods = this.pods.map((pod) => ({ ...pod, status: jsonCopy(runPod(pod, input).status) }));
  }

  plan = (failures = []) => planSidecarSet(this.sets.at(-1), { ...this.context, failures });

  perform(actions) {
    for (const { verb, resource, object, target, patch, type } of actions.flatMap(({ writes }) => writes)) {
      const list = resource === PODS ? "pods" : "revisions";
      const contentType = `application/${type === "merge" ? "merge" : "strategic-merge"}-patch+json`;
      const changed = (each) => (verb === "patch" ? applyPatch(each, jsonCopy(patch), contentType) : []);
      if (verb === "create") this[list].push(jsonCopy(object));
      else
        this[list] = this[list].flatMap((each) => (each.metadata.name === target.metadata.name ? changed(each) : each));
    }
  }

  /** One pass. Returns the names of the pods whose spec it changed. */
  step() {
    const { actions } = this.plan();
    this.perform(actions);
    return actions.filter(({ writes }) => writes[0].patch?.spec).map(({ writes }) => writes[0].target.metadata.name);
  }

  /** Passes and kubelets, until nothing is left to do. Returns the pods in the order that they changed. */
  settle() {
    const order = [];
    for (let rounds = 0; this.plan().actions.length > 0; rounds++) {
      if (rounds > 50) throw new Error("the plan never comes to rest");
      order.push(...this.step());
      this.kubelet();
    }
    return order;
  }
}
