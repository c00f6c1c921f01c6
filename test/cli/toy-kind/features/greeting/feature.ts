import { required } from "#kube/problem";
import { controllerReference, SERVICE_ACCOUNTS } from "#kube/resource";
import { type ActionType, actOn, create } from "#runtime/actions";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Feature, forObject, on, ownerKeys } from "#runtime/feature";
import { allow, allowReconciling, READ } from "#runtime/permissions";
import { type Plan, type PlanContext, waitReason } from "#runtime/plan";
import { source } from "#runtime/view";
import { GREETINGS, type Greeting, greetingKind } from "../../api/greeting/kind.ts";

const PUBLISH: ActionType = { what: "create", done: "Published", failed: "FailedPublish" };
const DRAFT = waitReason("Draft", "set spec.draft to false");

export const greetingSource = source(GREETINGS);
// No other feature may touch this kind, so the manager can only if the role was generated with this feature.
const accountSource = source(SERVICE_ACCOUNTS);

function plan(greeting: Greeting, { view }: PlanContext): Plan {
  const { namespace, name } = greeting.metadata;
  const status = { published: view.get(accountSource, { namespace, name }) !== undefined };
  if (status.published) return { status };
  if (greeting.spec.draft) return { status, waits: [{ reason: DRAFT, message: "it is a draft" }] };
  const ownerReferences = [controllerReference(GREETINGS, greeting)];
  const metadata = { namespace, name, ownerReferences, annotations: { greeting: greeting.spec.words } };
  return { status, actions: [actOn(PUBLISH, "it is not published yet", create(SERVICE_ACCOUNTS, { metadata }))] };
}

export const greeting: Feature = {
  kinds: [greetingKind],
  controllers: [
    {
      name: "greeting-controller",
      for: on(greetingSource),
      triggers: [on(accountSource, (account) => ownerKeys(GREETINGS, account))],
      plan: forObject(greetingSource, plan),
    },
  ],
  webhooks: webhooksOf(greetingKind, {
    validate: ({ object }) => ({ problems: object.spec.words ? [] : [required("spec.words")] }),
  }),
  permissions: [...allowReconciling(GREETINGS), allow(SERVICE_ACCOUNTS, [...READ, "create"])],
};
