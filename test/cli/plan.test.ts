import { readFile } from "node:fs/promises";
import { describe, expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { forecast } from "#inspect/plan/forecast";
import { Client } from "#kube/client/client";
import { systemClock } from "#kube/time";
import { eventually, names, clusterTest as test } from "../support/cluster.ts";
import { claimTemplate, statefulSet } from "../support/kinds/advanced.ts";
import { cloneSet, converged, running } from "../support/kinds/cloneset.ts";
import { budget, budgetReaches, deployment, readyPods, target } from "../support/kinds/protection.ts";
import { rollout } from "../support/kinds/rollout.ts";
import { createSet, sidecarSet } from "../support/kinds/sidecarset.ts";
import { trimtab } from "../support/run.ts";

const plan = (ns, object, ...flags) =>
  trimtab(["plan", "-f", "-", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name, ...flags], {
    input: JSON.stringify(object),
  });

/** Every request must be a read or a dry run. */
async function outcomeOf(ns, ...manifests) {
  const send = (request, signal) => {
    expect(request.method === "GET" || (request.method !== "DELETE" && request.query?.dryRun === "All")).toBe(true);
    return ns.http.send(request, signal);
  };
  return (await forecast(new Client({ send }, systemClock), manifests, ns.name, 100)).objects[0];
}

describe.concurrent("trimtab plan", () => {
  test("it names the field that recreates, fails a pipeline on request, and writes nothing", async ({ ns }) => {
    const pod = { nodeSelector: { "kubernetes.io/os": "linux" } };
    const pods = await running(ns, { pod });
    const { metadata } = await ns.get(CLONESETS, "web");
    const inPlace = await plan(ns, cloneSet({ pod, container: { image: "web:v2" } }), "--fail-on=recreate");
    expect(inPlace).toMatchObject({ code: 0, stderr: "" });
    expect(inPlace.stdout).toContain("3 pods updated in place, in 3 waves");
    expect(inPlace.stdout).toMatch(/^ {2}1 +update in place +web-\w+ +app$/m);
    // There is no record of a last apply, as under Helm, and the field is only left out.
    const recreating = await plan(ns, cloneSet(), "--fail-on=recreate", "-o=json");
    const because = [expect.stringContaining("spec.template.spec.nodeSelector cannot change")];
    expect([recreating.code, ...JSON.parse(recreating.stdout).objects]).toMatchObject(
      // Older servers do not record who set a field.
      ns.server.minor < 18
        ? [0, { change: "none", warnings: [expect.stringContaining("are taken to stay")] }]
        : [2, { method: "recreate", because, warnings: [] }],
    );
    const paused = cloneSet({ pod: { ...pod, subdomain: "web" }, rolling: { paused: true } });
    const held = await plan(ns, paused, "--fail-on=recreate");
    expect([held.code, held.stderr]).toEqual([1, expect.stringContaining("cannot judge CloneSet web")]);
    const refused = await plan(ns, cloneSet({ pod, replicas: -1 }));
    expect([refused.code, refused.stdout]).toEqual([1, expect.stringMatching(/would be refused: .*spec\.replicas/)]);
    expect(names(await ns.pods())).toEqual(names(pods));
    expect((await ns.get(CLONESETS, "web")).metadata.generation).toBe(metadata.generation);
    expect(await outcomeOf(ns, cloneSet({ pod }))).toMatchObject({ change: "none" });
  });

  test("it forecasts a first install, whose Namespace is in the input", async ({ ns }) => {
    const namespace = `${ns.name}-new`;
    const within = (object) => ({ ...object, metadata: { ...object.metadata, namespace } });
    const objects = [
      sidecarSet({ name: namespace }, { selector: { matchLabels: { app: "set" } } }),
      ...[
        cloneSet({ name: "set" }),
        statefulSet({ name: "db" }),
        deployment(),
        rollout([1]),
        budget({ ...target(), maxUnavailable: 1 }),
      ].map(within),
    ];
    const labels = { "policy.kruise.io/delete-protection": "always" };
    const home = { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } };
    const planOf = async (...items) => {
      const { code, stdout } = await plan(ns, { apiVersion: "v1", kind: "List", items }, "-o=json");
      return { code, ...JSON.parse(stdout) };
    };
    const [first, homeless, invalid] = await Promise.all([
      planOf(...objects, home),
      planOf(objects[1]),
      planOf(home, within(cloneSet({ replicas: -1 }))),
    ]);
    expect([first.code, ...first.objects.map(({ change }) => change)]).toEqual([0, ...objects.map(() => "create")]);
    expect(first.objects[1]).toMatchObject({ newPods: [{ sidecars: [{ name: "log" }] }], unfinished: [] });
    expect([1, 2].map((i) => first.objects[i].waves.map((wave) => wave.length))).toEqual([[3], [1, 1, 1]]);
    expect(first.warnings).toEqual([expect.stringMatching(/^Namespace .*did you mean "Always"/)]);
    expect(homeless).toMatchObject({ code: 1, objects: [{ error: expect.stringContaining("not found") }] });
    expect(invalid).toMatchObject({ code: 1, objects: [{ error: expect.stringContaining("spec.replicas") }] });
  });

  test("it says which pod and claim a scale-in removes", async ({ ns }) => {
    const volumeClaimTemplates = [claimTemplate()];
    const before = names(await running(ns, { volumeClaimTemplates }));
    const smaller = cloneSet({ volumeClaimTemplates, replicas: 2 });
    const { waves, method } = await outcomeOf(ns, smaller);
    await ns.patch(CLONESETS, "web", smaller);
    const after = names(await converged(ns));
    const gone = before.find((name) => !after.includes(name));
    expect([method, waves]).toMatchObject([
      undefined,
      [
        [
          { action: "remove", name: gone },
          { action: "delete claim", name: `data-${gone}` },
        ],
      ],
    ]);
  });

  test("it says that a budget and a hook will hold things up", async ({ ns }) => {
    const options = {
      labels: { drain: "yes" },
      lifecycle: { inPlaceUpdate: { labelsHandler: { drain: "yes" } } },
      rolling: { maxUnavailable: 3 },
    };
    await running(ns, options);
    await ns.create(BUDGETS, budget({ ...target("CloneSet", "apps.kruise.io/v1beta1"), maxUnavailable: 1 }));
    await budgetReaches(ns, { unavailableAllowed: 1 });
    const { waves, holds, unfinished } = await outcomeOf(ns, cloneSet({ ...options, container: { image: "web:v2" } }));
    expect([waves.map((wave) => wave.length), unfinished]).toEqual([[1, 1, 1], []]);
    expect(holds.map(({ message }) => message)).toEqual(
      expect.arrayContaining([
        `PodUnavailableBudget ${ns.name}/web allows no more pods to be disrupted`,
        "each pod waits at the inPlaceUpdate hook for drain=yes to be removed",
      ]),
    );
    const stricter = budget({ ...target("CloneSet", "apps.kruise.io/v1beta1"), maxUnavailable: 0 });
    expect(await outcomeOf(ns, cloneSet({ ...options, container: { image: "web:v2" } }), stricter)).toMatchObject({
      waves: [],
      unfinished: expect.arrayContaining([expect.objectContaining({ reason: "BudgetExhausted" })]),
    });
  });

  test("it computes a new pod's sidecars, and says when only new pods get a change", async ({ ns }) => {
    const resourcesPolicy = {
      targetContainersMode: "sum",
      targetContainersNameRegex: ".*",
      resourcesExpr: { limits: { cpu: "cpu*50%" } },
    };
    await createSet(ns, { sidecar: { resourcesPolicy } });
    const container = { resources: { limits: { cpu: "400m" } } };
    const sidecars = [{ name: "log", resources: { limits: { cpu: "200m" } } }];
    expect(await outcomeOf(ns, cloneSet({ container }))).toMatchObject({ change: "create", newPods: [{ sidecars }] });
    await running(ns, { container, replicas: 1 });
    expect(await outcomeOf(ns, sidecarSet(ns, { sidecar: { resourcesPolicy, args: ["-v"] } }))).toMatchObject({
      waves: [],
      newPods: [{ of: `CloneSet ${ns.name}/web`, sidecars }],
      unfinished: [{ message: expect.stringMatching(/must be recreated: .*args/) }],
    });
  });

  test("it follows a Rollout's steps, for a Deployment and for a CloneSet", async ({ ns }) => {
    const [deployment, rollout] = parseAllDocuments(await readFile("examples/rollout.yaml", "utf8")).map((each) =>
      each.toJS(),
    );
    await ns.kubectl(["apply", "-f", "examples/rollout.yaml"]);
    await readyPods(ns, deployment.spec.replicas);
    await running(ns, { name: "api", replicas: 4 });
    const workloadRef = { apiVersion: "apps.kruise.io/v1beta1", kind: "CloneSet", name: "api" };
    const strategy = {
      canary: { steps: [{ replicas: 1 }, { replicas: 2, pause: { duration: 60 } }, { replicas: "100%" }] },
    };
    await ns.create(ROLLOUTS, { ...rollout, metadata: { name: "api" }, spec: { workloadRef, strategy } });
    await eventually(async () =>
      expect((await ns.list(ROLLOUTS)).map(({ status }) => status?.phase)).toEqual(["Healthy", "Healthy"]),
    );
    deployment.spec.template.spec.containers[0].image = "nginx:next";
    const staged = await outcomeOf(ns, deployment);
    expect(staged).toMatchObject({
      method: "recreate",
      because: [expect.stringContaining("containers[0].image changes")],
      unfinished: [],
    });
    expect(staged.release.steps.at(-1).pods).toBe(deployment.spec.replicas);
    const { waves, holds, unfinished } = await outcomeOf(
      ns,
      cloneSet({ name: "api", replicas: 4, rolling: { maxUnavailable: 4 }, container: { image: "web:v2" } }),
    );
    expect([waves.map((wave) => wave.length), unfinished]).toEqual([[1, 1, 2], []]);
    expect(holds).toEqual([
      { reason: "AwaitingApproval", message: "step 1 of 3 waits for approval", wave: 2 },
      { reason: "TimedPause", message: "step 2 of 3 pauses for 60 s", wave: 3 },
    ]);
  });
});
