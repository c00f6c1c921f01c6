import { expect, test } from "vitest";
import { ANNOTATION } from "#api/keys";
import { daemonSet } from "../../../test/support/kinds/advanced.ts";
import { contextOf, viewOf } from "../../../test/support/unit/plans.ts";
import { daemonSetRules } from "./admission.ts";

const metadata = { annotations: { [ANNOTATION.progressiveCreation]: "true" } };
const draining = (tokens) => ({ lifecycle: { preDelete: { markPodNotReady: true, ...tokens } } });

test.for([
  [{ metadata }, [`metadata.annotations[${ANNOTATION.progressiveCreation}]`]],
  [{ metadata, scaleStrategy: { partitionedScaling: true } }, []],
  [draining(), ["spec.lifecycle.preDelete.markPodNotReady"]],
  [draining({ finalizersHandler: ["example.com/drain"] }), []],
  [draining({ labelsHandler: { drained: "no" } }), []],
])("a set with %j is warned of %j", ([options, fields]) => {
  const context = contextOf({ view: viewOf([], () => ({ code: 201 })) });
  const { warnings } = daemonSetRules.validate({ object: daemonSet(options) }, context);
  expect(warnings.map(({ field }) => field)).toEqual(fields);
});
