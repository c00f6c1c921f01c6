import type { CustomResource, TypeOf } from "#api/fields";
import { AGE_COLUMN, type Kind, version } from "#api/kind";
import { flag, object, optional, text } from "#api/schema";
import { resource } from "#kube/resource";

const spec = object("What to say.", {
  words: text("The greeting."),
  draft: optional(flag("Do not publish it yet.")),
});
const status = object("What has been done.", { published: flag("Whether its ServiceAccount exists.") });

export type Greeting = CustomResource<TypeOf<typeof spec>, TypeOf<typeof status>>;

export const GREETINGS = resource<Greeting>("example.com/v1", "Greeting", "greetings");

export const greetingKind: Kind<Greeting> = {
  resource: GREETINGS,
  description: "A Greeting is published as an annotation of a ServiceAccount.",
  versions: [version("v1", spec, status)],
  columns: [AGE_COLUMN],
};
