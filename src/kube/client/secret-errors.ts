/** The API server's refusal of a Secret can quote its data, and a webhook or policy can put anything in its message. */
import { ApiError, messageOf } from "../errors.ts";
import { type Resource, SECRETS, sameResource } from "../resource.ts";

/** The parts of Kubernetes' own messages that name only objects, users and amounts. */
const HARMLESS = [
  /^admission webhook "[\w.-]+" denied the request/,
  /^Internal error occurred: failed calling webhook "[\w.-]+"/,
  /(?<=^secrets "[\w.-]+" is forbidden: )ValidatingAdmissionPolicy '[\w.-]+' (with binding '[\w.-]+' )?denied request/,
  /(?<=^secrets "[\w.-]+" is forbidden: )exceeded quota: [\w.-]+/,
  /(?<=^secrets "[\w.-]+" is forbidden: )unable to create new content in namespace [\w-]+ because it is being terminated/,
  /(?<=^secrets ("[\w.-]+" )?is forbidden: )User "[^"]+" cannot \w+ resource "secrets"/,
  /^(namespaces|secrets) "[\w.-]+" (not found|already exists)/,
];

/** The first line of an error about an object of this resource. For a Secret, only what cannot hold its data. */
export function safeMessageOf(resource: Resource, error: unknown): string {
  // Validation errors can quote a whole pod spec on further lines, with its env values.
  const [line = ""] = messageOf(error).split("\n");
  if (!(error instanceof ApiError) || !sameResource(resource, SECRETS)) return line;
  const harmless = HARMLESS.map((pattern) => pattern.exec(line)?.[0]).find(Boolean);
  const faults = (error.status.details?.causes ?? []).flatMap(({ field = "", reason = "" }) => {
    const fault = /^FieldValue(\w+)$/.exec(reason)?.[1];
    return fault && /^[\w.]+(\[[\w./-]+\])?$/.test(field) ? [`${field}: ${fault}`] : [];
  });
  const summary = [`the API server answered ${error.code}`, ...faults].join("; ");
  return harmless ?? `${summary} (its message is withheld, as it may quote the Secret)`;
}
