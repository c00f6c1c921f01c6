// Makes image layers without a container engine. The same files always give the same digest.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { gzipSync } from "node:zlib";

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** A layer of what `fill` puts in the folder that it is given. */
export function layer(fill) {
  const scratch = mkdtempSync(join(tmpdir(), "trimtab-layer-"));
  const [root, archive] = [join(scratch, "root"), join(scratch, "layer.tar")];
  try {
    mkdirSync(root);
    fill(root);
    const reproducible = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,go-w"];
    execFileSync("tar", [...reproducible, "-C", root, "-cf", archive, ...readdirSync(root).sort()]);
    const tar = readFileSync(archive);
    return { diffId: digestOf(tar), bytes: gzipSync(tar) };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

/** This machine's Node.js, the libraries that it loads and the roots that it trusts: no shell and no package manager. */
export function localBase() {
  if (process.platform !== "linux") throw new Error("a local base needs Linux; elsewhere, build with Docker");
  if (process.config.variables.node_shared)
    throw new Error("this Node.js is a distribution's, spread over many files; use a build from nodejs.org");
  const libraries = execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/\/\S+(?= \(0x)/g) ?? [];
  return layer((root) => {
    cpSync(process.execPath, join(root, "nodejs/bin/node"), { dereference: true });
    for (const path of libraries) cpSync(path, join(root, path), { dereference: true });
    // Credential plugins look here. They are Node.js's own roots, since this machine may trust private ones.
    mkdirSync(join(root, "etc/ssl/certs"), { recursive: true });
    writeFileSync(join(root, "etc/ssl/certs/ca-certificates.crt"), `${rootCertificates.join("\n")}\n`);
  });
}

/** Only commands on a person's own machine read these. The Dockerfile removes the same. */
const LEFT_OUT = [join("dist", "plot"), join("dist", "dashboard")];

export function application() {
  return layer((root) => {
    cpSync("dist", join(root, "app"), { recursive: true, filter: (path) => !LEFT_OUT.includes(path) });
    cpSync("LICENSE", join(root, "app/LICENSE"));
    writeFileSync(join(root, "app/package.json"), '{"type":"module"}\n');
  });
}
