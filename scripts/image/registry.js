// Pushes an image by the OCI distribution protocol, with the credentials that `docker login` stored.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { digestOf } from "./layers.js";

const OCI = "application/vnd.oci.image";
const ARCHITECTURES = { x64: "amd64", ppc64: "ppc64le" };

function basicCredentials(host, folder) {
  const file = join(folder, "config.json");
  const config = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  const key = host === "docker.io" ? "https://index.docker.io/v1/" : host;
  const helper = config.credHelpers?.[key] ?? config.credsStore;
  const answer = helper && spawnSync(`docker-credential-${helper}`, ["get"], { input: key, encoding: "utf8" });
  const found = answer?.status === 0 && JSON.parse(answer.stdout);
  const encoded = found
    ? Buffer.from(`${found.Username}:${found.Secret}`).toString("base64")
    : config.auths?.[key]?.auth;
  return encoded && `Basic ${encoded}`;
}

/** The value of the Authorization header that answers a registry's challenge. */
async function authorize(challenge, basic, name) {
  if (!/^bearer /i.test(challenge)) return basic;
  const { realm, service = "" } = Object.fromEntries(
    [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map((m) => m.slice(1)),
  );
  const url = new URL(realm);
  url.searchParams.set("service", service);
  url.searchParams.set("scope", `repository:${name}:pull,push`);
  const response = await fetch(url, { headers: basic ? { authorization: basic } : {} });
  const { token, access_token } = response.ok ? await response.json() : {};
  return response.ok ? `Bearer ${token ?? access_token}` : undefined;
}

/** `repository` is `HOST/PATH`. Resolves with the manifest's digest. */
export async function push({ repository, tag, layers, config, plainHttp, dockerConfig = join(homedir(), ".docker") }) {
  const [host, ...path] = repository.split("/");
  const name = path.join("/");
  const origin = `${plainHttp ? "http" : "https"}://${host === "docker.io" ? "registry-1.docker.io" : host}`;
  let authorization;
  async function send(method, target, { body, type = "application/octet-stream", allow } = {}) {
    const url = new URL(target, `${origin}/v2/${name}/`);
    // Uploads may be sent on to a storage service, which has no business with our credentials.
    const ours = url.origin === new URL(origin).origin;
    const attempt = () =>
      fetch(url, {
        method,
        body,
        headers: { "content-type": type, ...(ours && authorization && { authorization }) },
      }).catch((error) => {
        throw new Error(`cannot reach ${url.origin}: ${error.cause?.message ?? error.message}`);
      });
    let response = await attempt();
    if (response.status === 401 && ours) {
      const challenge = response.headers.get("www-authenticate") ?? "";
      authorization = await authorize(challenge, basicCredentials(host, dockerConfig), name);
      response = await attempt();
    }
    const text = await response.text();
    if (response.ok || response.status === allow) return response;
    const advice = [401, 403].includes(response.status) ? ` Log in with \`docker login ${host}\`.` : "";
    throw new Error(
      `${host} answered ${method} ${url.pathname} with ${response.status}.${advice} ${text.slice(0, 300)}`,
    );
  }
  async function upload(mediaType, body) {
    const digest = digestOf(body);
    if (!(await send("HEAD", `blobs/${digest}`, { allow: 404 })).ok) {
      const begun = await send("POST", "blobs/uploads/");
      const location = new URL(begun.headers.get("location"), begun.url);
      location.searchParams.set("digest", digest);
      await send("PUT", location, { body });
    }
    return { mediaType, digest, size: body.length };
  }
  const description = {
    architecture: ARCHITECTURES[process.arch] ?? process.arch,
    os: "linux",
    config,
    rootfs: { type: "layers", diff_ids: layers.map(({ diffId }) => diffId) },
  };
  const type = `${OCI}.manifest.v1+json`;
  const body = JSON.stringify({
    schemaVersion: 2,
    mediaType: type,
    config: await upload(`${OCI}.config.v1+json`, Buffer.from(JSON.stringify(description))),
    layers: await Promise.all(layers.map(({ bytes }) => upload(`${OCI}.layer.v1.tar+gzip`, bytes))),
  });
  await send("PUT", `manifests/${tag}`, { body, type });
  return digestOf(body);
}
