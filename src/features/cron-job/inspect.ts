import { ADVANCED_CRON_JOBS } from "#api/cron-job/schema";
import { referenceTo } from "#workload/owners/controllers";
import type { Inspector } from "#workload/status/inspector";
import { CHILD_KINDS } from "./children.ts";

export const cronJobInspector: Inspector = {
  resource: ADVANCED_CRON_JOBS,
  children: () => CHILD_KINDS.map(({ source }) => referenceTo(source.resource)),
};
