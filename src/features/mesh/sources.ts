import { MESH_KEY } from "../../api/mesh/table.ts";
import { TRAFFIC_POLICIES } from "../../api/mesh/traffic-policy.ts";
import { VIRTUAL_APPS } from "../../api/mesh/virtual-app.ts";
import { CONFIG_MAPS, ROLE_BINDINGS, ROLES } from "../../kube/resource.ts";
import { source } from "../../runtime/source.ts";

const OURS = { selector: { matchExpressions: [{ key: MESH_KEY.app, operator: "Exists" }] } };

export const appSource = source(VIRTUAL_APPS);
export const policySource = source(TRAFFIC_POLICIES);
export const mailboxSource = source(CONFIG_MAPS, OURS);
export const roleSource = source(ROLES, OURS);
export const bindingSource = source(ROLE_BINDINGS, OURS);
