/** The official Kubernetes and etcd release downloads, checked against their published SHA-256 sums. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { type Dispatcher, EnvHttpProxyAgent, interceptors, request } from "undici";
import type { Environment } from "#kube/config/connection";

const ETCD = "v3.5.21";
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, string>> = {
  x64: "amd64",
  arm64: "arm64",
  ppc64: "ppc64le",
  s390x: "s390x",
};

export interface DownloadOptions {
  readonly env: Environment;
  readonly signal: AbortSignal;
  progress(this: void, line: string): void;
}

type Session = DownloadOptions & { readonly dispatcher: Dispatcher };

async function open(url: string, { dispatcher, signal }: Session): Promise<Dispatcher.ResponseData> {
  const response = await request(url, { dispatcher, signal }).catch((cause: unknown) => {
    throw new Error(`cannot reach ${url}`, { cause });
  });
  if (response.statusCode === 200) return response;
  await response.body.dump();
  throw new Error(`${url} answered ${response.statusCode}`);
}

async function download(url: string, sumsUrl: string, file: string, session: Session): Promise<void> {
  const name = basename(url);
  // A sums file is either one bare sum, or lines of a sum and a name.
  const lines = (await (await open(sumsUrl, session)).body.text())
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+\*?/));
  const expected = lines.find(([, listed]) => listed === name || (listed === undefined && lines.length === 1))?.[0];
  if (!expected) throw new Error(`${sumsUrl} has no checksum for ${name}`);
  const { body, headers } = await open(url, session);
  const total = Number(headers["content-length"]);
  const hash = createHash("sha256");
  let [received, quarters] = [0, 0];
  session.progress(`Downloading ${name}`);
  async function* watched(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      received += chunk.length;
      if (received < total && received / total >= (quarters + 1) / 4)
        session.progress(`Downloading ${name}: ${++quarters * 25}%`);
      yield chunk;
    }
  }
  await pipeline(body, watched, createWriteStream(file, { mode: 0o755 }));
  if (hash.digest("hex") !== expected) throw new Error(`the checksum of ${url} is wrong`);
}

/** `TRIMTAB_KUBERNETES_URL` and `TRIMTAB_ETCD_URL` name mirrors. */
export async function downloadReleases(folder: string, version: string, options: DownloadOptions): Promise<void> {
  const architecture = ARCHITECTURES[process.arch];
  if (process.platform !== "linux" || !architecture)
    throw new Error(`there are no server builds for ${process.platform} on ${process.arch}`);
  const { env } = options;
  const kubernetes = `${env.TRIMTAB_KUBERNETES_URL ?? "https://dl.k8s.io/release"}/v${version}/bin/linux/${architecture}`;
  const etcd = `${env.TRIMTAB_ETCD_URL ?? "https://github.com/etcd-io/etcd/releases/download"}/${ETCD}`;
  const agent = new EnvHttpProxyAgent({
    httpProxy: env.http_proxy ?? env.HTTP_PROXY ?? "",
    httpsProxy: env.https_proxy ?? env.HTTPS_PROXY ?? "",
    noProxy: env.no_proxy ?? env.NO_PROXY ?? "",
  });
  const session = { ...options, dispatcher: agent.compose(interceptors.redirect({ maxRedirections: 5 })) };
  await mkdir(folder, { recursive: true });
  try {
    for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"]) {
      await download(`${kubernetes}/${name}`, `${kubernetes}/${name}.sha256`, join(folder, name), session);
    }
    const release = `etcd-${ETCD}-linux-${architecture}`;
    const archive = join(folder, "etcd.tar.gz");
    await download(`${etcd}/${release}.tar.gz`, `${etcd}/SHA256SUMS`, archive, session);
    const onlyEtcd = ["--no-same-owner", "--strip-components=1", `${release}/etcd`];
    await promisify(execFile)("tar", ["-xzf", archive, "-C", folder, ...onlyEtcd]);
    await rm(archive);
  } finally {
    await agent.destroy();
  }
}
