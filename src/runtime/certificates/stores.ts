/** Where the webhook certificate is kept: in a Secret or a folder, under OpenKruise's file names. */
import { chmod, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Client } from "#kube/client/client";
import { SECRETS } from "#kube/resource";
import { keyPair, type ServingCertificate } from "./certificates.ts";

const ROTATE = "trimtab.io/rotate";

type CertificateFiles = Readonly<Record<string, string | undefined>>;

interface StoredCertificate {
  readonly files: CertificateFiles;
  /** Someone asked for a new authority. */
  readonly rotate?: boolean;
  /** Replaces what was read, and fails with a conflict if another replica has done so since. */
  replace(files: CertificateFiles, rotationBegun: boolean): Promise<void>;
}

export type CertificateStore = () => Promise<StoredCertificate>;

export function toFiles(certificate: Partial<ServingCertificate>): CertificateFiles {
  const { authority, serving, next, previous } = certificate;
  return {
    "ca-key.pem": authority?.key,
    "ca-cert.pem": authority?.cert,
    "key.pem": serving?.key,
    "cert.pem": serving?.cert,
    "tls.key": serving?.key,
    "tls.crt": serving?.cert,
    "next-ca-key.pem": next?.key,
    "next-ca-cert.pem": next?.cert,
    "previous-ca-cert.pem": previous,
  };
}

export function fromFiles(files: CertificateFiles): ServingCertificate | undefined {
  const [authority, serving, next] = ["ca-", "", "next-ca-"].map((prefix) =>
    keyPair(files[`${prefix}cert.pem`], files[`${prefix}key.pem`]),
  );
  return authority && serving && { authority, serving, next, previous: files["previous-ca-cert.pem"] };
}

/** Only the owner can read it, and nobody sees it half written. */
export async function writePrivate(file: string, content: string): Promise<void> {
  const draft = `${file}.${process.pid}.tmp`;
  await writeFile(draft, content, { mode: 0o600 });
  await rename(draft, file);
}

/** For one manager outside the cluster. */
export function folderStore(folder: string): CertificateStore {
  async function replace(files: CertificateFiles): Promise<void> {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await chmod(folder, 0o700);
    for (const [name, content] of Object.entries(files))
      await (content ? writePrivate(join(folder, name), content) : rm(join(folder, name), { force: true }));
  }
  const read = async (name: string): Promise<[string, string | undefined]> => [
    name,
    await readFile(join(folder, name), "utf8").catch(() => undefined),
  ];
  const names = [...Object.keys(toFiles({})), "ca.crt"];
  return async () => ({ files: Object.fromEntries(await Promise.all(names.map(read))), replace });
}

/** Shared by all replicas. The keys never touch a disk of ours. */
export function secretStore(client: Client, address: { namespace: string; name: string }): CertificateStore {
  return async () => {
    const secret = await client.get(SECRETS, address);
    const stored = Object.entries(secret?.data ?? {});
    return {
      files: Object.fromEntries(stored.map(([name, value]) => [name, Buffer.from(value, "base64").toString()])),
      rotate: secret?.metadata.annotations?.[ROTATE] !== undefined,
      async replace(files, rotationBegun) {
        const encoded = Object.entries(files).map(([name, text]): [string, string | null] => [
          name,
          text ? Buffer.from(text).toString("base64") : null,
        ]);
        if (!secret) {
          const data = Object.fromEntries(encoded.filter(([, value]) => value));
          await client.create(SECRETS, { metadata: address, data });
          return;
        }
        const { resourceVersion } = secret.metadata;
        const metadata = { resourceVersion, ...(rotationBegun && { annotations: { [ROTATE]: null } }) };
        await client.patch(SECRETS, address, { metadata, data: Object.fromEntries(encoded) });
      },
    };
  };
}
