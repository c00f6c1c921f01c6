/** How an image's name is filed in a NodeImage. */
import { parseImage } from "#kube/image";

export interface Filed {
  /** The repository in its short form: `nginx`, `team/app`, `example.com/app`. */
  readonly key: string;
  /** The tag, or the digest if there is one. */
  readonly tag: string;
}

const HOST = /^(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(?::\d+)?$/;
const PATH_PART = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(?:sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128})$/;

/** Undefined for text that is not an image's name. */
export function fileImage(image: string): Filed | undefined {
  if (image.length > 1000 || image.split("@").length > 2) return undefined;
  const { repository, tag = "latest", digest } = parseImage(image);
  const [host = "", ...path] = repository.split("/");
  const named = repository.length <= 255 && HOST.test(host) && path.every((part) => PATH_PART.test(part));
  if (!named || !TAG.test(tag) || (digest !== undefined && !DIGEST.test(digest))) return undefined;
  const short = repository.replace(/^docker\.io\/(library\/(?=[^/]+$))?/, "");
  // Keep the registry if dropping it changes the meaning: docker.io/a.b/c is not a.b/c.
  return { key: parseImage(short).repository === repository ? short : repository, tag: digest ?? tag };
}

export function imageName({ key, tag }: Filed): string {
  return `${key}${tag.includes(":") ? "@" : ":"}${tag}`;
}
