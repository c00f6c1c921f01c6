import { X509Certificate } from "node:crypto";
import { chmod, mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";

const DAY = 86_400_000;
const LIFETIME = 3650 * DAY;
const RENEW_BEFORE = 180 * DAY;

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** What a webhook server presents, and the authority that the API server must trust for it. */
export interface ServingCertificate {
  readonly authority: KeyPair;
  readonly serving: KeyPair;
}

function lasts({ cert }: KeyPair, until: number): boolean {
  return Date.parse(new X509Certificate(cert).validTo) > until;
}

function serves({ authority, serving }: ServingCertificate, hosts: readonly string[]): boolean {
  const certificate = new X509Certificate(serving.cert);
  const covers = (host: string): boolean =>
    (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;
  return certificate.verify(new X509Certificate(authority.cert).publicKey) && hosts.every(covers);
}

/** The same value if it is good for these hosts and not near its end. Otherwise a new one, under the same authority if possible. */
export async function renewed(
  old: ServingCertificate | undefined,
  hosts: readonly string[],
  now: number,
): Promise<ServingCertificate> {
  const reusable = old && lasts(old.authority, now + 2 * RENEW_BEFORE);
  if (reusable && lasts(old.serving, now + RENEW_BEFORE) && serves(old, hosts)) return old;
  const { issueAuthority, issueCertificate } = await import("./issue.ts");
  const validity = { from: now, until: now + LIFETIME };
  const authority = reusable ? old.authority : await issueAuthority("trimtab-webhook-ca", validity);
  return { authority, serving: await issueCertificate(authority, { commonName: "trimtab-webhook", hosts }, validity) };
}

/** Only the owner can read it, and nobody sees it half written. */
export async function writePrivate(file: string, content: string): Promise<void> {
  const draft = `${file}.${process.pid}.tmp`;
  await writeFile(draft, content, { mode: 0o600 });
  await rename(draft, file);
}

/** For a manager outside the cluster: keeps the certificate in a folder, under OpenKruise's file names. */
export async function certificateInFolder(
  folder: string,
  hosts: readonly string[],
  now: number,
): Promise<ServingCertificate> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await chmod(folder, 0o700);
  const read = async (prefix: string): Promise<KeyPair> => {
    const cert = await readFile(join(folder, `${prefix}cert.pem`), "utf8");
    return {
      cert: new X509Certificate(cert).toString(),
      key: await readFile(join(folder, `${prefix}key.pem`), "utf8"),
    };
  };
  const old = await Promise.all([read("ca-"), read("")]).then(
    ([authority, serving]) => ({ authority, serving }),
    () => undefined,
  );
  const next = await renewed(old, hosts, now);
  if (next === old) return next;
  for (const [prefix, { cert, key }] of [
    ["ca-", next.authority],
    ["", next.serving],
  ] as const) {
    await writePrivate(join(folder, `${prefix}key.pem`), key);
    await writePrivate(join(folder, `${prefix}cert.pem`), cert);
  }
  return next;
}
