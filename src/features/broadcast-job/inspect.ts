import { BROADCAST_JOBS } from "#api/broadcast-job/schema";
import type { Inspector } from "#workload/status/inspector";

export const broadcastJobInspector: Inspector = { resource: BROADCAST_JOBS, perNode: true };
