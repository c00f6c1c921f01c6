import { expect, test } from "vitest";
import { meta } from "../../../../test/support/unit/plans.ts";
import { HOT, SidecarFixture } from "../../../../test/support/unit/sidecar-plans.ts";

function injected(sets, pod, gates) {
  const fixture = new SidecarFixture(gates);
  for (const set of sets) {
    const { object, problems } = fixture.apply(set);
    expect(problems).toBe("");
    fixture.live[`sidecarsets/${object.metadata.name}`] = object;
  }
  return fixture.admit(pod);
}

const names = (list) => list.map(({ name }) => name);
const box = (name, rest) => ({ name, image: `${name}:v1`, ...rest });
const AFTER = { podInjectPolicy: "AfterAppContainer" };
const IN_SHOP = { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "shop" } } };

test("containers go before or after the pod's own; sets that name the namespace lead, and then names decide", () => {
  const sets = [
    { name: "b", containers: [box("y"), box("x"), box("last", AFTER)] },
    { name: "a" },
    { name: "z", ...IN_SHOP },
  ];
  expect(names(injected(sets).object.spec.containers)).toEqual(["z", "a", "y", "x", "app", "last"]);
  const sorted = injected(sets, {}, "EnableSortSidecarContainerByName=true").object;
  expect(names(sorted.spec.containers)).toEqual(["a", "x", "y", "z", "app", "last"]);
  expect(sorted.metadata.annotations["kruise.io/sidecarset-injected-list"]).toBe("a,b,z");
});

test("init containers are sorted across sets, and a container of the same name is replaced where it stands", () => {
  const first = box("first", { podInjectPolicy: "BeforeAppContainer" });
  const sets = [
    { name: "a", initContainers: [box("z"), first] },
    { name: "b", initContainers: [box("y")] },
  ];
  const pod = { initContainers: [box("own")], containers: [box("app"), { name: "a", image: "old", args: ["x"] }] };
  const { spec } = injected(sets, pod).object;
  expect(names(spec.initContainers)).toEqual(["first", "own", "y", "z"]);
  expect(spec.containers.map(({ image, args }) => [image, args])).toEqual([
    ["b:v1", undefined],
    ["app:v1", undefined],
    ["a:v1", undefined],
  ]);
});

test("variables, mounts, devices, volumes and pull secrets are added without displacing any", () => {
  const mount = (name, mountPath, subPathExpr) => ({ name, mountPath, subPathExpr });
  const env = (...list) => list.map((name) => ({ name, value: `app-${name}` }));
  const sidecar = {
    env: [{ name: "A", value: "own" }],
    volumeMounts: [mount("cache", "/cache"), mount("data", "/data")],
    shareVolumePolicy: { type: "enabled" },
    shareVolumeDevicePolicy: { type: "enabled" },
    transferEnv: [
      {
        sourceContainerName: "no",
        sourceContainerNameFrom: { fieldRef: { fieldPath: "metadata.labels['main']" } },
        envName: "C",
        envNames: ["B", "A", "NONE"],
      },
      { sourceContainerName: "absent", envName: "D" },
    ],
  };
  const app = box("app", {
    env: env("A", "B", "C", "D", "POD"),
    volumeMounts: [mount("other", "/cache"), mount("logs", "/logs", "$(POD)/x")],
    volumeDevices: [
      { name: "disk", devicePath: "/dev/x" },
      { name: "clash", devicePath: "/data" },
    ],
  });
  const volumes = ["unused", "data", "cache"].map((name) => ({ name }));
  const set = { sidecar, volumes, imagePullSecrets: [{ name: "b" }, { name: "a" }] };
  const pod = {
    labels: { main: "app" },
    containers: [app],
    volumes: [{ name: "data", hostPath: { path: "/d" } }],
    imagePullSecrets: [{ name: "a" }],
  };
  const { spec } = injected([set], pod).object;
  const [log] = spec.containers;
  expect(log.env).toEqual([
    { name: "A", value: "own" },
    { name: "IS_INJECTED", value: "true" },
    ...env("B", "C", "POD"),
  ]);
  expect([names(log.volumeMounts), names(log.volumeDevices)]).toEqual([["cache", "data", "logs"], ["disk"]]);
  expect(spec.volumes).toEqual([pod.volumes[0], { name: "cache", emptyDir: {} }]);
  expect(names(spec.imagePullSecrets)).toEqual(["a", "b"]);
  expect(log).not.toHaveProperty("transferEnv");
});

test.each([
  ["Retain", undefined, "new", "new"],
  ["Retain", "", "new", ""],
  ["Overwrite", "old", "new", "new"],
  ["MergePatchJson", "", '{ "a": 1 }', '{ "a": 1 }'],
  [
    "MergePatchJson",
    '{"z":{"k":1,"d":2},"id":12345678901234567890}',
    '{"z":{"d":null},"__proto__":"<"}',
    '{"__proto__":"\\u003c","id":12345678901234567890,"z":{"k":1}}',
  ],
])("%s onto %j", (patchPolicy, old, value, wanted) => {
  const { object } = injected([{ patchPodMetadata: [{ patchPolicy, annotations: { k: value } }] }], {
    annotations: { k: old },
  });
  expect(object.metadata.annotations.k).toBe(wanted);
});

const policy = (resourcesExpr, rest) => ({
  sidecar: { resourcesPolicy: { targetContainersMode: "sum", resourcesExpr, ...rest } },
});
const sized = (name, cpu, memory, rest) => box(name, { resources: { limits: { cpu, memory } }, ...rest });

test.each([
  [
    { patchPodMetadata: [{ patchPolicy: "MergePatchJson", annotations: { k: "{}" } }] },
    { annotations: { k: "{" } },
    "SidecarSet log: annotation k cannot be merged",
  ],
  [{}, { annotations: { "kruise.io/sidecarset-hash": "[" } }, "kruise.io/sidecarset-hash is not a JSON object"],
  [policy({ limits: { cpu: "1" } }, { targetContainersNameRegex: "^x" }), {}, "fits none of the pod's containers"],
  [
    policy({ limits: { cpu: "3-cpu" } }),
    { containers: [sized("app", "4")] },
    "container log: resourcesExpr.limits.cpu: the result is negative",
  ],
])("a pod that cannot take the sidecar is refused: %#", (set, pod, message) => {
  expect(injected([set], pod).refusal.message).toContain(message);
  expect(injected([set], { ...pod, labels: { app: "other" } }).refusal).toBeUndefined();
});

test("resources are computed from native sidecars and regular containers that match", () => {
  const expressions = { limits: { cpu: "cpu/2", memory: "memory/4" }, requests: { cpu: 0.25 } };
  const pod = {
    initContainers: [sized("setup", "9", "9Gi"), sized("native", "1", "1Gi", { restartPolicy: "Always" })],
    containers: [sized("app", "3", "2Gi")],
  };
  const resources = (rest) => injected([policy(expressions, rest)], pod).object.spec.containers[0].resources;
  expect(resources()).toEqual({ limits: { cpu: "2", memory: "768Mi" }, requests: { cpu: "250m" } });
  expect(resources({ targetContainersMode: "max" }).limits).toEqual({ cpu: "1500m", memory: "512Mi" });
  expect(resources({ targetContainersNameRegex: "tiv" }).limits).toEqual({ cpu: "500m", memory: "256Mi" });
});

test("a target without a limit drops a computed limit but not a constant one, and a missing request is 0", () => {
  const set = policy({ limits: { cpu: "max(cpu/5,25m)", memory: "200Mi" }, requests: { cpu: "max(cpu/5,25m)" } });
  const { object, warnings } = injected([set]);
  expect(object.spec.containers[0].resources).toEqual({ limits: { memory: "200Mi" }, requests: { cpu: "25m" } });
  expect(warnings.join()).toContain("no cpu limit, because container app has none");
  const tiny = injected([policy({ limits: { cpu: "cpu*10%" } })], { containers: [sized("app", "7m")] });
  expect(tiny.warnings.join()).toContain("comes to 0, which means no limit");
});

test("a malformed literal that OpenKruise admitted counts as 0, with a warning, and blocks no other edit", () => {
  const fixture = new SidecarFixture();
  const set = policy({ limits: { memory: "memory/2+64MB" } });
  fixture.sets.push(fixture.apply(set).object);
  expect(fixture.apply({ ...set, revisionHistoryLimit: 3 }).problems).toBe("");
  const { object, warnings } = fixture.admit({ containers: [sized("app", "1", "1Gi")] });
  expect([object.spec.containers[0].resources.limits.memory, warnings.join()]).toEqual([
    "512Mi",
    expect.stringContaining("64MB"),
  ]);
});

test("injecting a pod again changes nothing, and keeps the records of other sets", () => {
  const fixture = new SidecarFixture();
  const sidecar = { ...HOT, ...policy({ limits: { cpu: "cpu/2" } }).sidecar, shareVolumePolicy: { type: "enabled" } };
  fixture.apply({
    sidecar,
    initContainers: [box("init")],
    patchPodMetadata: [{ patchPolicy: "MergePatchJson", annotations: { k: '{"a":1}' } }],
  });
  const annotations = { "kruise.io/sidecarset-hash": '{"gone":"abc"}', "kruise.io/sidecarset-injected-list": "gone" };
  const once = fixture.admit({ annotations, containers: [sized("app", "2")] }).object;
  expect(once.spec.containers.map(({ name, image, resources }) => [name, image, resources.limits.cpu])).toEqual([
    ["log-1", "log:v1", "1"],
    ["log-2", "empty:v1", "1"],
    ["app", "app:v1", "2"],
  ]);
  expect(JSON.parse(once.metadata.annotations["kruise.io/sidecarset-hash"])).toMatchObject({
    gone: { hash: "abc" },
    log: { sidecarList: ["log"], controllerRevision: fixture.revisions[0].metadata.name },
  });
  fixture.base.now += 60_000;
  expect(fixture.admit({ ...once.spec, annotations: once.metadata.annotations }).object).toEqual(once);
});

test("a paused set leaves pods untouched, and a canary stands in for its base", () => {
  expect(injected([{ injectionStrategy: { paused: true } }]).object.metadata.annotations).toBeUndefined();
  const canary = {
    name: "canary",
    metadata: { annotations: { "apps.kruise.io/sidecarset-canary": "true", "apps.kruise.io/sidecarset-base": "log" } },
    selector: { matchLabels: { canary: "true" } },
    containers: [{ name: "log", image: "log:v2" }],
    updateStrategy: { type: "NotUpdate" },
  };
  const images = (labels) => injected([{}, canary, {}], { labels }).object.spec.containers.map(({ image }) => image);
  expect([images({ canary: "true" }), images({})]).toEqual([
    ["log:v2", "web:v1"],
    ["log:v1", "web:v1"],
  ]);
});

test("a namespace that the cache has not seen labelled is read from the server", () => {
  const fixture = new SidecarFixture();
  fixture.apply({ namespaceSelector: { matchLabels: { mesh: "on" } } });
  expect(() => fixture.admit()).toThrow("namespace shop is not found");
  fixture.namespaces.push({ metadata: meta("shop", { namespace: undefined }) });
  fixture.live["namespaces/shop"] = fixture.namespaces[0];
  expect(fixture.admit().object.spec.containers).toHaveLength(1);
  fixture.live["namespaces/shop"] = { metadata: { labels: { mesh: "on" } } };
  expect(fixture.admit().object.spec.containers).toHaveLength(2);
});

test.each([
  [{ policy: "Always" }, { selector: { matchLabels: { app: "web" } } }, 200, 200],
  [{ policy: "Partial" }, { paused: true }, 200, 200],
  [{ policy: "Partial" }, { selector: { matchLabels: { canary: "true" } } }, 200, 200],
  [{ policy: "Partial" }, { partition: 5 }, 0, 0],
  [{ policy: "Partial" }, { partition: "75%" }, 130, 170],
])("pin %j under %j gives the pinned revision to %i-%i of 200 pods", (pin, updateStrategy, least, most) => {
  const fixture = new SidecarFixture();
  fixture.apply({ customVersion: "one" });
  const injectionStrategy = { revision: { customVersion: "one", ...pin } };
  fixture.apply({ customVersion: "two", sidecar: { image: "log:v2" }, injectionStrategy, updateStrategy });
  const pinned = Array.from({ length: 200 }, () => fixture.admit().object.spec.containers[0].image).filter(
    (image) => image === "log:v1",
  );
  expect(pinned.length >= least && pinned.length <= most).toBe(true);
});
