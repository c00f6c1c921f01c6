/** Objects that are paused, invalid or point at nothing must cost no requests. */
import { runDeployments } from "../native/deployments.ts";
import { applyExample, examplesOf, fieldsOf, KINDS, kindOf, START, storeUnchecked } from "./examples.ts";
import { changedAt, fieldsIn } from "./values.ts";

const schemaOf = (kind) => ({ properties: fieldsOf(kind) });
const fieldsNamed = (kind, pattern) =>
  fieldsIn(fieldsOf(kind).spec, ["spec"]).filter(({ path }) => pattern.test(path.join(".")));
const withValue = (object, kind, { path }, value) => changedAt(object, schemaOf(kind), path, () => value);
const isPresent = (object, { path }) => path.reduce((value, key) => value?.[key], object) !== undefined;

function withNewImage(object) {
  return JSON.parse(JSON.stringify(object).replace(/"image":"[^"]+"/, '"image":"web:v2"'));
}

/** Each gives the object as it is to stay, or nothing if the kind cannot be so. */
const STATES = {
  paused(object, kind) {
    const fields = fieldsNamed(kind, /^spec\.((strategy|updateStrategy(\.rollingUpdate)?)\.)?paused$/);
    return fields.length > 0 && withNewImage(fields.reduce((it, field) => withValue(it, kind, field, true), object));
  },
  dangling(object, kind) {
    const fields = fieldsNamed(kind, /Ref\.name$/).filter((field) => isPresent(object, field));
    return fields.length > 0 && fields.reduce((it, field) => withValue(it, kind, field, "nothing"), object);
  },
  "dangling, of a kind that is not installed"(object, kind) {
    const fields = fieldsNamed(kind, /Ref\.apiVersion$/).filter((field) => isPresent(object, field));
    return fields.length > 0 && fields.reduce((it, field) => withValue(it, kind, field, "example.com/v1"), object);
  },
  invalid(object, kind) {
    const [field] = fieldsNamed(kind, /^spec\.(selector\.matchExpressions|schedule|image)$/);
    const value = field?.schema.type === "array" ? [{ key: "app", operator: "Near" }] : "not valid";
    return field && withValue(object, kind, field, value);
  },
};

export const silenceScenario = {
  name: "silence",
  seeds: Object.keys(STATES).length,
  kinds: KINDS.map(({ resource }) => resource.kind),
  async play(world) {
    const { clock, dice, store, seed } = world;
    await world.start(START);
    runDeployments(world);
    const [state, change] = Object.entries(STATES)[seed % Object.keys(STATES).length];
    const subjects = [];
    for (const [i, kind] of KINDS.entries()) {
      const fit = examplesOf(kind).filter((objects) => objects.some((it) => kindOf(it) === kind && change(it, kind)));
      const created = fit.length > 0 ? await applyExample(world, `idle-${i}`, dice.pick(fit)) : [];
      subjects.push(...created.filter(({ resource }) => resource === kind.resource).map((each) => ({ ...each, kind })));
    }
    world.check(subjects.length >= 3, () => `only ${subjects.length} objects can be ${state}`);
    await clock.sleep(20_000);
    for (const { resource, address, kind } of subjects) {
      const object = store.get(resource, address);
      const changed = object && change(object, kind);
      if (changed) storeUnchecked(world, resource, changed);
    }
    await clock.sleep(120_000);
    const before = world.requests.length;
    await clock.sleep(11 * 60_000);
    // A finished job is deleted once, when its time to live ends.
    const made = [...new Set(world.requests.slice(before))].filter((request) => !/^DELETE .*jobs\//.test(request));
    world.check(made.length === 0, () => `objects that are ${state} cost requests: ${made.join(", ")}`);
  },
};
