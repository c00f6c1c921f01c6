/** A tenant writes the most extreme objects that Kubernetes would store, beside a healthy workload. */
import { malformedIn } from "#api/metadata-fields";
import { isList, isObject } from "#kube/json";
import { describeProblem } from "#kube/problem";
import { EVENTS, PODS } from "#kube/resource";
import { runDeployments } from "../native/deployments.ts";
import { MANAGER } from "../replica.ts";
import { refusal } from "../server/writes.ts";
import { applyExample, examplesOf, fieldsOf, KINDS, kindOf, START, storeUnchecked } from "./examples.ts";
import { Neighbour } from "./neighbour.ts";
import { changedAt, extremeOf, fieldsIn, INT32, malformedMetadata } from "./values.ts";

const TENANT = "tenant";
const QUOTA = 12;
const LARGEST_OBJECT = 1.5 * 2 ** 20;
const EDITS = 14;
/** Far above what the tenant's few objects need, and far below any number that it wrote. */
const MOST_REQUESTS_PER_EDIT = 1000;

/** What a real cluster does to a tenant, and the server in memory does not. */
function confine(world) {
  world.server.validate = (resource, object, old) => {
    if (JSON.stringify(object).length > LARGEST_OBJECT) throw refusal(413, "RequestEntityTooLarge", "too large");
    if (old || object.metadata.namespace !== TENANT || resource === EVENTS) return;
    const used = world.store.list(resource).filter(({ metadata }) => metadata.namespace === TENANT).length;
    if (used >= QUOTA) throw refusal(403, "Forbidden", `exceeded quota: count/${resource.plural}`);
  };
}

/** A field that the real server would refuse for its range. */
function outOfRange(schema, value, path) {
  if (isList(value)) return value.map((item) => outOfRange(schema?.items, item, path)).find(Boolean);
  if (isObject(value)) {
    const inner = (key) => schema?.properties?.[key] ?? schema?.additionalProperties;
    return Object.entries(value)
      .map(([key, item]) => outOfRange(inner(key), item, `${path}.${key}`))
      .find(Boolean);
  }
  if (schema?.type !== "integer") return undefined;
  return Number.isInteger(value) && Math.abs(value) < 2 ** (schema.format === "int32" ? 31 : 63)
    ? undefined
    : `${path} is ${value}`;
}

function expectStorableStatuses(world) {
  world.onChange(undefined, ({ next, by, old }) => {
    const kind = by === MANAGER && next && next.status !== old?.status && kindOf(next);
    const wrong = kind && outOfRange(fieldsOf(kind).status, next.status, "status");
    world.check(!wrong, () => `the server would refuse the status of ${next.kind} ${next.metadata.name}: ${wrong}`);
  });
}

/** Resolves with whether admission took the write. It may refuse, but it must have an answer. */
async function admitted(world, write) {
  try {
    await write();
    return true;
  } catch (error) {
    world.check(error.code < 500, () => `admission did not answer: ${error.code ? error.message : error.stack}`);
    return false;
  }
}

/** Gives one field an extreme value. What admission refuses is stored anyway now and then, as by an earlier version. */
async function stretch(world, { resource, address }, kind, field) {
  const { dice, store, user } = world;
  const before = store.get(resource, address);
  if (!before) return;
  const schema = { properties: fieldsOf(kind) };
  const after = changedAt(before, schema, field.path, (value) => extremeOf(field.schema, value, dice));
  if (JSON.stringify(after).length > LARGEST_OBJECT) return;
  world.trace(`the tenant stretches ${field.path.join(".")}`);
  const patch = [{ op: "add", path: "/spec", value: after.spec }];
  const legal = await admitted(world, () => user.patch(resource, address, patch, { type: "json" }));
  const put = (spec) =>
    store.get(resource, address) && storeUnchecked(world, resource, { ...store.get(resource, address), spec });
  if (!legal && dice.chance(0.5)) return;
  if (!legal) put(after.spec);
  await world.clock.sleep(2500);
  // Numbers stay, so that they meet each other.
  if (!legal || /array|object|string/.test(field.schema.type)) put(before.spec);
}

/** Users may write the status of a kind that they steer by it. The manager repairs what it can. */
async function stretchStatus(world, { resource, address }, kind, field) {
  const before = world.store.get(resource, address);
  if (!before) return;
  const change = (value) => extremeOf(field.schema, value, world.dice);
  const after = changedAt(before, { properties: fieldsOf(kind) }, field.path, change);
  if (JSON.stringify(after).length > LARGEST_OBJECT) return;
  world.trace(`the tenant stretches ${field.path.join(".")}`);
  world.store.write(resource, before, structuredClone(after), "tenant");
  await world.clock.sleep(2500);
}

/** Turns counts into percentages where that is allowed, so that they grow with the workload. */
async function makeRelative(world, { resource, address }, kind) {
  const { spec } = world.store.get(resource, address) ?? {};
  const counts = fieldsIn(fieldsOf(kind).spec, []).filter(
    ({ path, schema }) => schema["x-kubernetes-int-or-string"] && path.reduce((value, key) => value?.[key], spec) > 0,
  );
  for (const { path } of counts) {
    const patch = [{ op: "replace", path: `/spec/${path.join("/")}`, value: "25%" }];
    await admitted(world, () => world.user.patch(resource, address, patch, { type: "json" }));
  }
}

/** The workloads that the object is about, as an autoscaler might. */
async function scaleAll(world, created) {
  for (const { resource, address } of created) {
    const scalable = world.store.get(resource, address)?.spec?.replicas !== undefined;
    if (scalable) await admitted(world, () => world.user.patch(resource, address, { spec: { replicas: INT32 } }));
  }
  await world.clock.sleep(2500);
}

async function changeImages(world, created, tag) {
  for (const { resource, address } of created) {
    const spec = world.store.get(resource, address)?.spec;
    const at = ["/spec", "/spec/template/spec"][
      [spec, spec?.template?.spec].findIndex((each) => each?.containers?.[0])
    ];
    const patch = [{ op: "add", path: `${at}/containers/0/image`, value: `tenant:${tag}` }];
    if (at) await admitted(world, () => world.user.patch(resource, address, patch, { type: "json" }));
  }
}

/** Writes bad labels and annotations on the tenant's objects and pods, and expects an event for those on pods. */
async function scribble(world, created) {
  const { dice, store, user } = world;
  const pods = store.list(PODS).filter(({ metadata }) => metadata.namespace === TENANT);
  const targets = [...created, ...pods.slice(0, 3).map(({ metadata }) => ({ resource: PODS, address: metadata }))];
  for (const { resource, address } of targets) {
    const object = store.get(resource, address);
    if (!object) continue;
    await admitted(world, () => user.patch(resource, address, { metadata: malformedMetadata(object, dice) }));
    const written = resource === PODS && store.get(resource, address)?.metadata;
    const [problem] = written
      ? malformedIn("Pod", written, object.metadata).filter(({ field }) => !/runtime-containers/.test(field))
      : [];
    const named = ({ involvedObject, reason, message }) =>
      involvedObject.uid === written.uid &&
      reason === "MalformedMetadata" &&
      (message === describeProblem(problem) || /similar events/.test(message));
    if (problem)
      await world.converge(() => !store.list(EVENTS).some(named) && `no event names ${problem.field}`, 60_000);
  }
  await world.clock.sleep(2500);
}

export const isolationScenario = {
  name: "isolation",
  seeds: KINDS.length,
  kinds: KINDS.map(({ resource }) => resource.kind),
  async play(world) {
    const { dice, seed } = world;
    await world.start(START);
    runDeployments(world);
    world.scribbles = true;
    confine(world);
    expectStorableStatuses(world);
    const neighbour = new Neighbour(world);
    await neighbour.create();
    await neighbour.protect();

    const kind = KINDS[seed % KINDS.length];
    const longName = dice.pick([undefined, undefined, undefined, 52, 63, 253]);
    const named = (object) =>
      longName && kindOf(object) === kind && kind.resource.namespaced
        ? { ...object, metadata: { ...object.metadata, name: "n".repeat(longName) } }
        : object;
    const created = await applyExample(world, TENANT, dice.pick(examplesOf(kind)).map(named));
    const subject = created.find(({ resource }) => resource === kind.resource);
    await makeRelative(world, subject, kind);
    await world.clock.sleep(8000);
    await changeImages(world, created, "v2");

    const fields = fieldsIn(fieldsOf(kind).spec, ["spec"]);
    const statusFields = kind.steeredByStatus ? fieldsIn(fieldsOf(kind).status, ["status"]) : [];
    const some = (all, count) => (all.length > 0 ? Array.from({ length: count }, () => dice.pick(all)) : []);
    const edits = [
      () => scaleAll(world, created),
      ...some(fields, EDITS).map((field) => () => stretch(world, subject, kind, field)),
      ...some(statusFields, EDITS / 2).map((field) => () => stretchStatus(world, subject, kind, field)),
    ];
    const shuffled = edits.map((edit) => [dice.random(), edit]).sort(([a], [b]) => a - b);
    const rounds = [
      () => scribble(world, created),
      ...shuffled.map(([, edit]) => edit),
      () => scribble(world, created),
    ];
    // The bad metadata comes first in half of the seeds, so that it can hide no fault of the extremes.
    for (const round of rounds.slice(dice.between(0, 1))) {
      const before = world.requests.length;
      await round();
      const spent = world.requests.length - before;
      world.check(
        spent <= MOST_REQUESTS_PER_EDIT,
        () => `one edit cost ${spent} requests, the last ${world.requests.at(-1)}`,
      );
    }
    await changeImages(world, created, "v3");
    await neighbour.expectUnharmed();
  },
};
