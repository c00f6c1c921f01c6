/** Makes X.509 certificates. Import it lazily: the library is large, and most starts need no new certificate. */
import "reflect-metadata";
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import type { KeyPair } from "./certificates.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
// Certificates start in the past, for machines whose clocks are behind.
const BACKDATE = 3_600_000;

export interface CertificateSubject {
  readonly commonName: string;
  /** Kubernetes reads it as the client's group. */
  readonly organization?: string;
  /** DNS names and IP addresses. */
  readonly hosts?: readonly string[];
}

export interface Validity {
  readonly from: number;
  readonly until: number;
}

async function sign(
  subject: CertificateSubject,
  validity: Validity,
  extensions: x509.Extension[],
  issuer?: KeyPair,
): Promise<KeyPair> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const name = new x509.Name([
    ...(subject.organization ? [{ O: [subject.organization] }] : []),
    { CN: [subject.commonName] },
  ]);
  const issuerKey = issuer && createPrivateKey(issuer.key);
  // An authority that OpenKruise made has an RSA key.
  const algorithm = issuerKey?.asymmetricKeyType === "rsa" ? { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" } : ALGORITHM;
  const pkcs8 = issuerKey?.export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    subject: name,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subjectName : name,
    notBefore: new Date(validity.from - BACKDATE),
    notAfter: new Date(validity.until),
    publicKey: keys.publicKey,
    signingKey: pkcs8 ? await webcrypto.subtle.importKey("pkcs8", pkcs8, algorithm, false, ["sign"]) : keys.privateKey,
    signingAlgorithm: algorithm,
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(keys.publicKey)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: `${certificate.toString("pem")}\n`, key };
}

export function issueAuthority(commonName: string, validity: Validity): Promise<KeyPair> {
  return sign({ commonName }, validity, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
  ]);
}

/** A certificate for a server, a client or both. */
export function issueCertificate(
  authority: KeyPair,
  subject: CertificateSubject,
  validity: Validity,
): Promise<KeyPair> {
  const names = (subject.hosts ?? []).map((value) => ({
    type: isIP(value) ? ("ip" as const) : ("dns" as const),
    value,
  }));
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
  ];
  return sign(subject, validity, extensions, authority);
}
