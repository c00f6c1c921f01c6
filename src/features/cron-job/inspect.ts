import { ADVANCED_CRON_JOBS } from "../../api/cron-job/schema.ts";
import { referenceTo } from "../../workload/owners/controllers.ts";
import type { Inspector } from "../../workload/status/inspector.ts";
import { CHILD_KINDS } from "./children.ts";

export const cronJobInspector: Inspector = {
  resource: ADVANCED_CRON_JOBS,
  children: () => CHILD_KINDS.map(({ source }) => referenceTo(source.resource)),
};
