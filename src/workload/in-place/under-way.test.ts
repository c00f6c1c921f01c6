import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { LABEL } from "#api/keys";
import { controllerReference } from "#kube/resource";
import { meta, podOf } from "../../../test/support/unit/plans.ts";
import { IN_PLACE_UPDATES } from "./under-way.ts";

test("an uninstall waits for a pod in mid-update, unless its workload has let it go", () => {
  const updating = (ownerReferences) =>
    podOf("web-a", { labels: { [LABEL.lifecycleState]: "Updating" }, ownerReferences });
  const owner = controllerReference(CLONESETS, { metadata: meta("web") });
  expect(IN_PLACE_UPDATES.describe(updating([owner]))).toBe("is being updated in place");
  expect(IN_PLACE_UPDATES.describe(updating(undefined))).toBeUndefined();
});
