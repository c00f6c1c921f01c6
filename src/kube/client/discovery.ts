import { groupPath, type Resource, splitApiVersion } from "../resource.ts";
import { accepted, type Client } from "./client.ts";

/** What this API server can do. Optional features are looked up here, never assumed. */
export interface Server {
  /** 34 for Kubernetes 1.34. */
  readonly minor: number;
  /** Pods have the `resize` subresource. */
  readonly podResize: boolean;
  /** Pods have the `ephemeralcontainers` subresource, in the form that takes a Pod. */
  readonly ephemeralContainers: boolean;
}

interface ResourceList {
  readonly resources: readonly { readonly name: string; readonly kind: string; readonly namespaced: boolean }[];
}

async function resourcesOf(client: Client, apiVersion: string): Promise<ResourceList["resources"]> {
  const response = await client.send({ method: "GET", path: groupPath(splitApiVersion(apiVersion)) });
  return response.code === 404 ? [] : (accepted(response) as ResourceList).resources;
}

export async function discoverServer(client: Client): Promise<Server> {
  const { minor, gitVersion } = accepted(await client.send({ method: "GET", path: "/version" })) as Record<
    string,
    string
  >;
  const core = await resourcesOf(client, "v1");
  return {
    minor: Number.parseInt(minor || (gitVersion?.split(".")[1] ?? ""), 10),
    podResize: core.some(({ name }) => name === "pods/resize"),
    ephemeralContainers: core.some(({ name, kind }) => name === "pods/ephemeralcontainers" && kind === "Pod"),
  };
}

export async function discoverResource(
  client: Client,
  apiVersion: string,
  kind: string,
): Promise<Resource | undefined> {
  const found = (await resourcesOf(client, apiVersion)).find((item) => item.kind === kind && !item.name.includes("/"));
  return found && { ...splitApiVersion(apiVersion), kind, plural: found.name, namespaced: found.namespaced };
}
