import { generateKeyPairSync } from "node:crypto";
import { stringify } from "yaml";
import { NAMES } from "#manager/names";
import type { KeyPair } from "#runtime/certificates/certificates";
import { type CertificateSubject, issueAuthority, issueCertificate } from "#runtime/certificates/issue";
import { writePrivate } from "#runtime/certificates/stores";
import type { Layout, Ports } from "./layout.ts";

const YEAR = 365 * 86_400_000;
const NAME = "trimtab-sandbox";

function kubeconfig(port: number, authority: KeyPair, user: KeyPair): string {
  const data = (pem: string): string => Buffer.from(pem).toString("base64");
  return stringify(
    {
      apiVersion: "v1",
      kind: "Config",
      clusters: [
        {
          name: NAME,
          cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority-data": data(authority.cert) },
        },
      ],
      users: [{ name: NAME, user: { "client-certificate-data": data(user.cert), "client-key-data": data(user.key) } }],
      contexts: [{ name: NAME, context: { cluster: NAME, user: NAME, namespace: "default" } }],
      "current-context": NAME,
    },
    { lineWidth: 0 },
  );
}

/** Writes every key, certificate and kubeconfig. etcd has an authority of its own, so no cluster user can reach it. */
export async function writeCredentials(
  layout: Layout,
  ports: Ports,
  now: number,
  otherHosts: readonly string[] = [],
): Promise<void> {
  const validity = { from: now, until: now + YEAR };
  const [cluster, etcd] = await Promise.all([issueAuthority(NAME, validity), issueAuthority(`${NAME}-etcd`, validity)]);
  const hosts = ["127.0.0.1", "localhost", ...otherHosts];
  for (const [name, authority] of [
    ["apiserver", cluster],
    ["etcd", etcd],
  ] as const) {
    const { cert, key } = await issueCertificate(authority, { commonName: name, hosts }, validity);
    await writePrivate(layout.state(`${name}-ca.crt`), authority.cert);
    await writePrivate(layout.state(`${name}.crt`), cert);
    await writePrivate(layout.state(`${name}.key`), key);
  }
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  await writePrivate(
    layout.state("service-accounts.key"),
    privateKey.export({ type: "sec1", format: "pem" }).toString(),
  );
  const users: [string, CertificateSubject][] = [
    [layout.kubeconfig, { commonName: "admin", organization: "system:masters" }],
    [layout.state("system.kubeconfig"), { commonName: "sandbox-system", organization: "system:masters" }],
    // RBAC goes by user name, so the manager has exactly what its service account is granted.
    [
      layout.state("manager.kubeconfig"),
      {
        commonName: `system:serviceaccount:${NAMES.namespace}:${NAMES.serviceAccount}`,
        organization: "system:serviceaccounts",
      },
    ],
  ];
  for (const [file, subject] of users)
    await writePrivate(file, kubeconfig(ports.apiServer, cluster, await issueCertificate(cluster, subject, validity)));
}
