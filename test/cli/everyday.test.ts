import { describe, expect } from "vitest";
import { parse } from "yaml";
import { CLONESETS } from "#api/cloneset/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { Client } from "#kube/client/client";
import { DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";
import { systemClock } from "#kube/time";
import { CLONESET } from "#verbs/kinds";
import { setImage } from "#verbs/set-image";
import { eventually, imageOf, isReady, clusterTest as test } from "../support/cluster.ts";
import { cloneSet, editSet, running, setRolling, statusReaches } from "../support/kinds/cloneset.ts";
import { workloadOf } from "../support/kinds/release-workloads.ts";
import { deployment, pausedAt, podsAre, rollout, staged } from "../support/kinds/rollout.ts";
import { templateOf } from "../support/kinds/united.ts";
import { succeeds, trimtab } from "../support/run.ts";
import { attempt, begin, fails, resourceOf, runningWorkload, verb, WORDS } from "../support/verbs.ts";

const images = async (ns) => (await ns.pods()).map((pod) => isReady(pod) && imageOf(pod));
const revisionsIn = async (ns, word) =>
  JSON.parse(await verb(ns, `rollout history ${word} -o json`)).revisions.map(
    ({ revision, images: [image], current }) => `${revision} ${image}${current ? " current" : ""}`,
  );

describe.concurrent("set image and rollout", () => {
  test.for(Object.entries(WORDS))(
    "%s: status ends with the update, and undo goes back",
    async ([kind, word], { ns }) => {
      await runningWorkload(ns, kind);
      await verb(ns, `set image ${word} app=web:v2`);
      await verb(ns, `rollout status ${word} --timeout=90s --revision=2`);
      expect(await images(ns)).toEqual(["web:v2", "web:v2", "web:v2"]);
      expect(await verb(ns, `rollout undo ${word}`)).toContain("has the template of revision 1");
      await verb(ns, `rollout status ${word}`);
      expect(await images(ns)).toEqual(["web:v1", "web:v1", "web:v1"]);
      expect(await revisionsIn(ns, word)).toEqual(["2 web:v2", "3 web:v1 current"]);
    },
  );

  test.for(["Deployment", "CloneSet", "Advanced StatefulSet", "Advanced DaemonSet"])(
    "%s: a paused update moves no pod, and status waits until it is resumed",
    async (kind, { ns }) => {
      const word = WORDS[kind];
      await runningWorkload(ns, kind);
      await verb(ns, `rollout pause ${word}`);
      expect(await verb(ns, `set image ${word} *=web:v2`)).toContain("Its update is paused");
      const status = begin(ns, `rollout status ${word}`);
      await eventually(() => expect(status.output.stdout).toContain("the update is paused (0 of 3 pods updated"));
      expect(await images(ns)).toEqual(["web:v1", "web:v1", "web:v1"]);
      await verb(ns, `rollout resume ${word}`);
      await succeeds(status.ended);
      expect(await images(ns)).toEqual(["web:v2", "web:v2", "web:v2"]);
    },
  );

  test("dry runs and bad input write nothing", async ({ ns }) => {
    await running(ns, { pod: { initContainers: [{ name: "init", image: "init:v1", command: ["sleep", "0"] }] } });
    const printed = parse(await verb(ns, "set image --dry-run cloneset/web *=all:v2 app=web:v2 -o yaml"));
    expect(printed.spec.template.spec).toMatchObject({
      containers: [{ image: "web:v2" }],
      initContainers: [{ image: "all:v2" }],
    });
    expect(await verb(ns, "set image cloneset -l !absent app=web:v2 --dry-run=server")).toContain("(server dry run");
    expect(await verb(ns, "rollout pause cloneset/web --dry-run=client -o name")).toBe("cloneset.apps.kruise.io/web\n");
    expect(await verb(ns, "set image cloneset/web app=web:v1")).toBe("CloneSet web is unchanged.\n");
    await fails(ns, "set image cloneset/web app=web:v2 ap=web:v2", "has no container ap; it has app, init");
    await fails(ns, "set image cloneset/web app=web:", 'the image "web:" of app is incomplete');
    await fails(ns, "rollout resume cloneset/web", "is not paused");
    await fails(ns, "rollout undo cloneset/web", "no earlier revision");
    await fails(ns, "rollout undo cloneset/web --dry-run=sever", "--dry-run=server");
    expect((await ns.get(CLONESETS, "web")).metadata.generation).toBe(1);
  });

  test("status gives kubectl's exit codes, and history and undo take a revision", async ({ ns }) => {
    await running(ns);
    await verb(ns, "set image cloneset/web app=web:broken");
    await fails(ns, "rollout status cloneset/web --timeout=1s", "timed out");
    expect(JSON.parse(await verb(ns, "rollout status cloneset/web -w=false -o json"))).toMatchObject({
      outcome: "running",
      replicas: { desired: 3 },
    });
    await fails(ns, "rollout status cloneset/web --revision 1", "is on revision 2, not 1");
    await editSet(ns, { progressDeadlineSeconds: 1 });
    await fails(ns, "rollout status cloneset/web", "progress");
    await editSet(ns, { progressDeadlineSeconds: null });
    const template = parse(await verb(ns, "rollout history cloneset/web --revision=1"));
    expect(template.spec.containers[0].image).toBe("web:v1");
    await fails(ns, "rollout undo cloneset/web --to-revision=7", "has no revision 7");
    await verb(ns, "rollout undo cloneset/web --to-revision=1");
    await setRolling(ns, { partition: 2 });
    await verb(ns, "set image cloneset/web app=web:v3");
    expect(await verb(ns, "rollout status cloneset/web")).toContain("as far as its partition");
    expect((await images(ns)).sort()).toEqual(["web:v1", "web:v1", "web:v3"]);
  });

  test("where both groups have the name, reading takes ours and writing asks", async ({ ns }) => {
    await ns.create(STATEFUL_SETS, workloadOf("StatefulSet", { replicas: 0 }));
    await ns.create(ADVANCED_STATEFUL_SETS, workloadOf("Advanced StatefulSet", { replicas: 0 }));
    expect(await verb(ns, "rollout status sts/web")).toContain("Advanced StatefulSet web: the update is complete");
    for (const line of ["set image sts/web app=web:v2", "rollout undo statefulset web", "restart sts/web"])
      await fails(ns, line, "say statefulset.apps.kruise.io/web or statefulset.apps/web");
    await verb(ns, "set image statefulset.apps/web app=web:v2");
    await fails(ns, "rollout pause statefulset.apps/web", "cannot be paused");
    const sets = await Promise.all([STATEFUL_SETS, ADVANCED_STATEFUL_SETS].map((each) => ns.get(each, "web")));
    expect(sets.map(({ spec }) => imageOf(spec.template))).toEqual(["web:v2", "web:v1"]);
  });

  test("a UnitedDeployment is not paused, its subsets are not edited, and undo replaces no workload", async ({
    ns,
  }) => {
    await runningWorkload(ns, "UnitedDeployment");
    const [subset] = await ns.list(CLONESETS);
    await fails(ns, "rollout pause ud/web", "manualUpdate.partitions");
    await fails(ns, `set image cloneset/${subset.metadata.name} app=web:v2`, "name uniteddeployment/web");
    const template = { cloneSetTemplate: null, ...templateOf("deployment") };
    await ns.patch(UNITED_DEPLOYMENTS, "web", { spec: { template } });
    await fails(ns, "rollout undo ud/web", "would delete the present workloads");
  });

  test("on a workload that has a Rollout, the verbs act through it", async ({ ns }) => {
    const workload = deployment();
    workload.metadata.annotations = { "rollouts.kruise.io/rollout-id": "1" };
    await staged(ns, [1, "100%"], workload);
    expect(await verb(ns, "set image deployment/web app=web:v2")).toContain("Rollout web releases it, under the new");
    const status = JSON.parse(await verb(ns, "rollout status deployment/web --until-approval -o json"));
    expect(status).toMatchObject({ outcome: "awaiting approval", step: 1 });
    expect((await images(ns)).filter((image) => image === "web:v2")).toHaveLength(1);
    await fails(ns, "restart deployment/web", "is in a release");
    expect(await verb(ns, "rollout pause deployment web")).toBe("Rollout web is paused.\n");
    await verb(ns, "rollout resume web --dry-run=server");
    expect((await ns.get(ROLLOUTS, "web")).spec.strategy.paused).toBe(true);
    await verb(ns, "rollout resume deployment/web");
    expect(await verb(ns, "rollout history deployment/web")).toMatch(/^1 .* stable .* web:v1$/m);
    await verb(ns, "rollout undo deployment/web --dry-run=server");
    await pausedAt(ns, 1);
    expect(await verb(ns, "rollout undo deployment/web")).toContain("going back to its stable template");
    await podsAre(ns, { v1: 4 });
  });

  test("a first deploy beside a Rollout succeeds only once its pods are available", async ({ ns }) => {
    await ns.create(ROLLOUTS, rollout([1]));
    const workload = deployment();
    workload.spec.template.spec.containers[0].image = "web:missing";
    await ns.create(DEPLOYMENTS, { ...workload, spec: { ...workload.spec, progressDeadlineSeconds: 1 } });
    await fails(ns, "rollout status deployment/web --revision=0", "progressDeadlineSeconds");
  });

  test("a Rollout that is named like a kind is still a Rollout", async ({ ns }) => {
    for (const name of ["deploy", "web"]) {
      const object = rollout([1]);
      object.spec.workloadRef.name = `of-${name}`;
      await ns.create(ROLLOUTS, { ...object, metadata: { name } });
    }
    await ns.create(DEPLOYMENTS, deployment({ replicas: 0 }));
    expect(await verb(ns, "rollout pause deploy web")).toBe("Rollout deploy is paused.\nRollout web is paused.\n");
    expect((await ns.get(DEPLOYMENTS, "web")).spec.paused).toBeUndefined();
  });

  test("a write between the read and the patch is kept", async ({ ns }) => {
    await ns.create(CLONESETS, cloneSet({ replicas: 0 }));
    await statusReaches(ns, {});
    const containers = [
      { name: "proxy", image: "proxy:v1" },
      { name: "app", image: "web:v1" },
    ];
    let intrusion;
    async function send(request) {
      if (request.method === "PATCH") await (intrusion ??= editSet(ns, { template: { spec: { containers } } }));
      return ns.http.send(request);
    }
    const access = { client: new Client({ send }, systemClock), namespace: ns.name };
    await setImage(access, { type: CLONESET, name: "web" }, new Map([["app", "web:v2"]]));
    expect((await ns.get(CLONESETS, "web")).spec.template.spec.containers).toMatchObject([
      containers[0],
      { name: "app", image: "web:v2" },
    ]);
  });

  test("the shell completes kinds, names and containers, and kubectl lists the category", async ({ ns }) => {
    for (const kind of ["CloneSet", "Advanced StatefulSet", "Deployment"])
      await ns.create(resourceOf(kind), workloadOf(kind, { replicas: 0 }));
    const complete = (words, ...last) =>
      succeeds(trimtab(["__complete", ...words, "--kubeconfig", "=", ns.layout.kubeconfig, "-n", ns.name, ...last]));
    expect(await complete(["migrate"], "")).toBe("deployment/\ncloneset/\n:6\n");
    expect(await complete(["rollout", "undo"], "clone/w")).toBe("clone/web\n:4\n");
    expect(await complete(["set", "image"], "cloneset/web", "")).toBe("app=\n:6\n");
    expect(await succeeds(trimtab(["__complete", "restart", "cloneset/"]))).toBe(":0\n");
    expect((await ns.kubectl(["get", "kruise", "-o=name"])).trim().split("\n").sort()).toEqual([
      "cloneset.apps.kruise.io/web",
      "statefulset.apps.kruise.io/web",
    ]);
    expect(await ns.kubectl(["get", "all", "-o=name"])).not.toContain("kruise");
    expect((await attempt(ns, "rollout restart cloneset/web")).stderr).toContain("trimtab restart KIND/NAME");
  });
});
