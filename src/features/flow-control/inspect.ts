import { FLOW_CONTROLS, type FlowControl } from "#api/flow-control/kind";
import { ANNOTATION } from "#api/keys";
import { conditionFact, type Inspector } from "#workload/status/inspector";
import { TRIPPED } from "./plan.ts";

const REMEDY = `wait for the window to pass, raise the limit, or reset it with the annotation ${ANNOTATION.flowControlReset}`;

export const flowControlInspector: Inspector<FlowControl> = {
  resource: FLOW_CONTROLS,
  facts: (control) => conditionFact(control, TRIPPED, REMEDY),
};
