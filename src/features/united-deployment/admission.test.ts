import { expect, test } from "vitest";
import { templateOf, united } from "../../../test/support/kinds/united.ts";
import { contextOf, viewOf } from "../../../test/support/unit/plans.ts";
import { unitedRules } from "./admission.ts";

const held = (partition) => ({ updateStrategy: { rollingUpdate: { partition } } });
const PARTITION = "updateStrategy.rollingUpdate.partition";

test.for([
  ["cloneSet", held(0), []],
  ["cloneSet", held("50%"), [PARTITION]],
  ["statefulSet", held(2), [PARTITION]],
  ["cloneSet", { replicas: 3 }, ["replicas"]],
  ["deployment", { selector: { matchLabels: { app: "other" } } }, ["selector"]],
  ["deployment", { selector: undefined }, []],
])("a %s template with %j is warned of %j", ([key, spec, fields]) => {
  const object = united([{ name: "a" }], { template: templateOf(key, spec) });
  const { problems, warnings } = unitedRules.validate(
    { object },
    contextOf({ view: viewOf([], () => ({ code: 201 })) }),
  );
  expect(problems).toEqual([]);
  expect(warnings.map(({ field }) => field.replace(/^spec\.template\.\w+Template\.spec\./, ""))).toEqual(fields);
});
