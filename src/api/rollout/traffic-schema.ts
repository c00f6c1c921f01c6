/** Traffic routing is not built. Its fields are in the schema so that admission can refuse them by name, not drop them. */
import { flag, integer, list, object, optional, stringMap, text } from "../schema.ts";

export const NOT_BUILT = "Not built, and refused at admission.";

const valueMatch = object("A name and the value that it must have.", {
  name: text("The name."),
  value: text("The value."),
  type: optional(text("How to compare the value.", { default: "Exact", enum: ["Exact", "RegularExpression"] })),
});
const header = object("A header.", { name: text("Its name."), value: text("Its value.") });
const headers = optional(list("Headers that a request must have.", valueMatch));

export const alphaMatches = list(
  `Requests to send to the new pods. ${NOT_BUILT}`,
  object("One sort of request.", { headers }),
);

export const matches = list(
  `Requests to send to the new pods. ${NOT_BUILT}`,
  object("One sort of request.", {
    headers,
    queryParams: optional(list("Query parameters that a request must have.", valueMatch)),
    path: optional(
      object("The path that a request must have.", {
        type: optional(
          text("How to compare it.", { default: "PathPrefix", enum: ["Exact", "PathPrefix", "RegularExpression"] }),
        ),
        value: optional(text("The path.", { default: "/" })),
      }),
    ),
  }),
);

export const requestHeaderModifier = object(`Changes to the headers of routed requests. ${NOT_BUILT}`, {
  add: optional(list("Headers to add.", header)),
  set: optional(list("Headers to overwrite.", header)),
  remove: optional(list("Names of headers to remove.", text())),
});

export const objectReference = {
  apiVersion: text("Its group and version."),
  kind: text("Its kind."),
  name: text("Its name."),
};

export const routingFields = {
  disableGenerateCanaryService: optional(flag(`Route without a canary Service. ${NOT_BUILT}`)),
  trafficRoutings: optional(
    list(
      `Where to shift traffic. ${NOT_BUILT}`,
      object("A Service and what routes to it.", {
        service: text("The stable Service."),
        gracePeriodSeconds: optional({ ...integer("Seconds for a route change to take effect."), default: 3 }),
        ingress: optional(
          object("An Ingress.", { name: text("Its name."), classType: optional(text("Its controller's type.")) }),
        ),
        gateway: optional(object("A Gateway API route.", { httpRouteName: optional(text("The HTTPRoute's name.")) })),
        customNetworkRefs: optional(list("Other routing objects.", object("One object.", objectReference))),
      }),
    ),
  ),
};

export const patchPodTemplateMetadata = object(`Metadata for the pods of a separate canary workload. ${NOT_BUILT}`, {
  labels: optional(stringMap("Labels to add.")),
  annotations: optional(stringMap("Annotations to add.")),
});
