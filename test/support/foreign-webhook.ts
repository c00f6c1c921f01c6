/** Someone else's mutating webhook, on loopback and for one namespace. Its name decides when it runs. */
import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { jsonDiff } from "#kube/patch";
import { MUTATING_WEBHOOKS, NAMESPACES } from "#kube/resource";
import { issueAuthority, issueCertificate } from "#runtime/certificates/issue";
import { eventually } from "./cluster.ts";

const REVIEW = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" };

function changesBy(mutate, { object }) {
  const changed = structuredClone(object);
  mutate(changed);
  return jsonDiff(object, changed);
}

/**
 * `mutate` changes a copy of the object; a fixed `patch` is returned with no look at it. Resolves once `probe` has caused
 * a call, with the function that removes the webhook.
 */
export async function foreignWebhook(ns, { prefix, resource, mutate, patch: fixed, probe }) {
  const validity = { from: Date.now(), until: Date.now() + 3_600_000 };
  const authority = await issueAuthority("foreign", validity);
  let calls = 0;
  const server = createServer(
    await issueCertificate(authority, { commonName: "foreign", hosts: ["127.0.0.1"] }, validity),
    async (incoming, outgoing) => {
      const review = await text(incoming);
      calls++;
      const patch = Buffer.from(JSON.stringify(fixed ?? changesBy(mutate, JSON.parse(review).request))).toString(
        "base64",
      );
      // The request's own is the first in a review.
      const response = { uid: /"uid":"([^"]+)"/.exec(review)[1], allowed: true, patchType: "JSONPatch", patch };
      outgoing.setHeader("content-type", "application/json").end(JSON.stringify({ ...REVIEW, response }));
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { group, version, plural } = resource;
  // Kubernetes labels a namespace with its name only from 1.21.
  const labels = { "example.com/foreign": ns.name };
  await ns.client.patch(NAMESPACES, { name: ns.name }, { metadata: { labels } });
  const webhook = {
    name: "foreign.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    namespaceSelector: { matchLabels: labels },
    rules: [{ apiGroups: [group], apiVersions: [version], resources: [plural], operations: ["CREATE", "UPDATE"] }],
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(authority.cert) },
  };
  const configuration = await ns.client.create(MUTATING_WEBHOOKS, {
    metadata: { name: `${prefix}-${ns.name}` },
    webhooks: [webhook],
  });
  await eventually(async () => {
    await probe();
    expect(calls).toBeGreaterThan(0);
  });
  return async () => {
    await ns.client.delete(MUTATING_WEBHOOKS, configuration);
    server.close().closeAllConnections();
  };
}
