export interface ImageName {
  /** With its registry: `docker.io/library/nginx`. */
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

export function parseImage(image: string): ImageName {
  const [named = "", digest] = image.split("@");
  const colon = named.lastIndexOf(":");
  const tagged = colon > named.lastIndexOf("/");
  const parts = (tagged ? named.slice(0, colon) : named).split("/");
  const [first = ""] = parts;
  const hasRegistry = parts.length > 1 && (/[.:]/.test(first) || first === "localhost");
  const registry = hasRegistry && first !== "index.docker.io" ? first : "docker.io";
  const path = hasRegistry ? parts.slice(1) : parts;
  const library = registry === "docker.io" && path.length === 1 ? ["library"] : [];
  return {
    repository: [registry, ...library, ...path].join("/"),
    tag: tagged ? named.slice(colon + 1) : undefined,
    digest,
  };
}

/** The name as container runtimes report it: `nginx` is `docker.io/library/nginx:latest`. */
export function normalizeImage(image: string): string {
  const { repository, tag = "latest", digest } = parseImage(image);
  return digest ? `${repository}@${digest}` : `${repository}:${tag}`;
}
