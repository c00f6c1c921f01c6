import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import type { Inspector } from "#workload/status/inspector";
import { PROXY_IMAGE } from "./inject.ts";

export const meshInspector: Inspector = {
  resource: VIRTUAL_APPS,
  assumes: { flags: { [PROXY_IMAGE.name]: "trimtab" } },
};
