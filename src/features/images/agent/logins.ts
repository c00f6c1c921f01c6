/** Picks registry credentials for an image, by the kubelet's rules. */
import { parseImage } from "#kube/image";
import { compareText, isObject, parseUserJson } from "#kube/json";
import type { Secret } from "#kube/objects";
import type { Login } from "#workload/agent/runtime";

const DOCKER_HUB = /^(index\.|registry-1\.)?docker\.io$/;

function split(address: string): { labels: string[]; port: string; path: string } {
  const [, host = "", port = "", path = ""] =
    /^(\[[^\]]*\]|[^/:]*)(?::(\d+))?(\/.*)?$/.exec(address.replace(/^https?:\/\//, "")) ?? [];
  return { labels: (DOCKER_HUB.test(host) ? "docker.io" : host).split("."), port, path };
}

/** `*` stands for any text within one label of a host name. */
function labelMatches(pattern: string, label: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return pattern === label;
  let at = first.length;
  for (const part of rest) {
    at = label.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return label.startsWith(first) && label.endsWith(last) && at <= label.length - last.length;
}

export function registryMatches(pattern: string, image: string): boolean {
  const [wanted, actual] = [split(pattern), split(parseImage(image).repository)];
  return (
    wanted.port === actual.port &&
    wanted.labels.length === actual.labels.length &&
    wanted.labels.every((label, i) => labelMatches(label, actual.labels[i] ?? "")) &&
    actual.path.startsWith(wanted.path.replace(/^\/v[12]\//, "/"))
  );
}

function loginOf(value: unknown): Login[] {
  if (!isObject(value)) return [];
  const { auth, username, password } = value;
  const pair = typeof auth === "string" ? Buffer.from(auth, "base64").toString() : "";
  const colon = pair.indexOf(":");
  if (colon >= 0) return [{ username: pair.slice(0, colon), password: pair.slice(colon + 1) }];
  return typeof username === "string" && typeof password === "string" ? [{ username, password }] : [];
}

/** From a map of registries to credentials, the most specific match first. */
export function loginsIn(auths: unknown, image: string): Login[] {
  return Object.entries(isObject(auths) ? auths : {})
    .filter(([pattern]) => registryMatches(pattern, image))
    .sort(([a], [b]) => compareText(b, a))
    .flatMap(([, value]) => loginOf(value));
}

export function loginsInConfig(text: string, image: string): Login[] {
  const config = parseUserJson(text);
  return isObject(config) ? loginsIn(config.auths, image) : [];
}

export function loginsInSecret({ data = {} }: Secret, image: string): Login[] {
  const text = (key: string): string => Buffer.from(data[key] ?? "", "base64").toString();
  return [...loginsInConfig(text(".dockerconfigjson"), image), ...loginsIn(parseUserJson(text(".dockercfg")), image)];
}
