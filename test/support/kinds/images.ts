import { expect } from "vitest";
import { NODE_IMAGES } from "#api/images/node-image";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { SECRETS } from "#kube/resource";
import { eventually } from "../cluster.ts";

export const pullJob = (ns, name, image, spec = {}) =>
  ns.create(IMAGE_PULL_JOBS, {
    metadata: { name },
    spec: { image, parallelism: 3, pullPolicy: { backoffLimit: 0 }, ...spec },
  });

/** Waits until the job has ended, and resolves with its status. */
export const ended = (ns, name, resource = IMAGE_PULL_JOBS) =>
  eventually(async () => {
    const { status } = await ns.get(resource, name);
    expect(status).toHaveProperty("completionTime");
    return status;
  });

export const nodeImage = (ns, name = "node-1") => ns.client.get(NODE_IMAGES, { name });

export const dockerConfig = (registry, password) => ({
  ".dockerconfigjson": btoa(JSON.stringify({ auths: { [registry]: { auth: btoa(`puller:${password}`) } } })),
});

export const pullSecret = (ns, registry, password) =>
  ns.create(SECRETS, {
    metadata: { name: "login" },
    type: "kubernetes.io/dockerconfigjson",
    data: dockerConfig(registry, password),
  });
