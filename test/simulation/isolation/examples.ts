/** The manual's examples as starting points. Every kind has one, or else is built from its schema. */
import { readdirSync, readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { toStored } from "#api/kind";
import { apiVersionOf, NAMESPACES, splitApiVersion } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { optionalGates } from "#manager/install/manifests";
import { kindsIn } from "#runtime/feature";
import { sampleOf } from "./values.ts";

export const KINDS = kindsIn(FEATURES);
const ALL_GATES = `${optionalGates(FEATURES)},SidecarSetPatchPodMetadataDefaultsAllowed=true`;
export const START = { gates: ALL_GATES, flags: { "mesh-proxy-image": "proxy" }, replicas: 1 };

const isOf = ({ group, kind }, object) => object.kind === kind && splitApiVersion(object.apiVersion).group === group;
export const kindOf = (object) => KINDS.find(({ resource }) => isOf(resource, object));
export const fieldsOf = ({ versions, resource }) => versions.find(({ name }) => name === resource.version).fields;

function stored(object) {
  const kind = kindOf(object);
  return JSON.parse(JSON.stringify(kind ? toStored(kind, splitApiVersion(object.apiVersion).version, object) : object));
}

export const EXAMPLES = readdirSync("examples")
  .filter((name) => name.endsWith(".yaml"))
  .map((name) => parseAllDocuments(readFileSync(`examples/${name}`, "utf8")).map((each) => stored(each.toJS())));

/** The examples that have an object of the kind. */
export function examplesOf(kind) {
  const found = EXAMPLES.filter((objects) => objects.some((object) => kindOf(object) === kind));
  const { resource } = kind;
  const metadata = { name: resource.namespaced ? "sample" : "node-0" };
  const spec = sampleOf(fieldsOf(kind).spec, "required");
  return found.length > 0 ? found : [[{ apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec }]];
}

/** Stores the object as if no webhook were installed. */
export function storeUnchecked(world, resource, object) {
  const old = world.store.get(resource, object.metadata);
  const identity = { uid: `uid-unchecked-${world.store.version}`, creationTimestamp: "2026-01-01T00:00:00Z" };
  const metadata = { ...identity, ...object.metadata, generation: (old?.metadata.generation ?? 0) + 1 };
  return world.store.write(resource, old, structuredClone({ ...object, metadata }), "unchecked");
}

/** Creates an example's workloads and custom resources in a new namespace, and returns where they are. */
export async function applyExample(world, namespace, objects) {
  await world.user.create(NAMESPACES, { metadata: { name: namespace } });
  const created = [];
  for (const example of objects) {
    const resource = [...world.server.resources.values()].find((each) => isOf(each, example));
    if (!resource || !(kindOf(example) || example.spec?.template || example.kind === "Pod")) continue;
    const address = { name: example.metadata.name, namespace: resource.namespaced ? namespace : undefined };
    const object = { ...example, metadata: { ...example.metadata, ...address } };
    // The server in memory does not default.
    if (resource.kind === "Deployment")
      object.spec = { replicas: 1, strategy: { type: "RollingUpdate" }, ...object.spec };
    await world.user.create(resource, object).catch((error) => {
      if (error.code >= 500 || !error.code) throw error;
      if (error.code !== 409) storeUnchecked(world, resource, object);
    });
    created.push({ resource, address });
  }
  return created;
}
