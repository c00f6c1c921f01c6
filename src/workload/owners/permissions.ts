/** What the controller of a workload needs to run its pods, update them in place and keep its revisions. */
import { PODS, REVISIONS } from "#kube/resource";
import { allow, MANAGE } from "#runtime/permissions";
import { SPEND_PERMISSIONS } from "../budget/spend.ts";
import { PRE_DOWNLOAD_PERMISSIONS } from "../in-place/pre-download.ts";
import { TEMPLATE_CHECK_PERMISSION } from "../templates/admission.ts";

export const POD_OWNER_PERMISSIONS = [
  allow(PODS, MANAGE),
  allow(PODS, ["patch"], "status"),
  allow(PODS, ["patch"], "resize"),
  allow(REVISIONS, MANAGE),
  TEMPLATE_CHECK_PERMISSION,
  ...SPEND_PERMISSIONS,
  ...PRE_DOWNLOAD_PERMISSIONS,
];
