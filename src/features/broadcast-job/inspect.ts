import { BROADCAST_JOBS } from "../../api/broadcast-job/schema.ts";
import type { Inspector } from "../../workload/status/inspector.ts";

export const broadcastJobInspector: Inspector = { resource: BROADCAST_JOBS, perNode: true };
